"""Visual inspection by the distance to normal patches, in the features of a frozen DINOv2."""
