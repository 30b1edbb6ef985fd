from ganjax.cli import main

raise SystemExit(main())
