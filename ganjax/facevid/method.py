"""face-vid2vid's training (Wang et al., 2021): rebuild one frame of a clip from another and its keypoints."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp

from ganjax.facevid import examples, losses, starting
from ganjax.facevid.examples import Examples
from ganjax.facevid.geometry import Pose, shrink
from ganjax.facevid.losses import EarlyPerceptual
from ganjax.facevid.model import Animator, Networks
from ganjax.facevid.networks.discriminator import Discriminator
from ganjax.losses import adversarial, pixel
from ganjax.nn.replicas import mean
from ganjax.training import Adam, Network, State, accumulate
from ganjax.types import Batch, Params, PyTree, Scalars, require, require_choice, require_positive
from ganjax.weights import Model


@dataclasses.dataclass(frozen=True)
class Weights:
    """Of each term of the loss."""

    perceptual: float = 10.0
    pixel: float = 0.0
    """L1 on the pixels, at the same scales. The paper has none."""
    adversarial: float = 1.0
    feature_matching: float = 10.0
    equivariance: float = 10.0
    prior: float = 10.0
    expression: float = 5.0
    pose: float = 20.0
    translation: float | None = None
    """On its square. The paper has none, and its keypoints may then turn about any point, since translation
    can make up for it. This puts that point where the head's is, as free view needs."""


@dataclasses.dataclass(frozen=True)
class FaceVid:
    networks: Networks | None = Networks()
    """None takes those of the model that the stage starts from."""
    discriminator: Discriminator | None = Discriminator()
    optimizer: Adam = Adam(2e-4, b1=0.5)
    """Each network has its own."""
    loss: Weights = Weights()
    perceptual: EarlyPerceptual = EarlyPerceptual()
    scales: tuple[int, ...] = (1, 2, 4, 8)
    """The perceptual and pixel losses see the frames shrunk by each of these factors."""
    game: Literal["hinge", "least_squares"] = "hinge"
    hopenet: str | None = None
    """Hopenet's weights, to give head poses in place of the data's labels."""
    need_poses: bool = True
    """If not, data with neither trains without the pose loss, and the model has no free view."""
    jitter: float = 0.1
    flips: bool = True
    micro_batches: int = 1

    def __post_init__(self) -> None:
        require_choice(self, "game")
        require_positive(self, "micro_batches")
        require(self.scales and min(self.scales) > 0, "scales must be above zero")

    def load_frozen(self) -> PyTree:
        return {
            "perceptual": self.perceptual.load() if self.loss.perceptual else None,
            "hopenet": self.hopenet and losses.load_hopenet(self.hopenet),
        }

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        model = starting.blank(self.networks, self.discriminator, data.size, start)
        require(
            self._posed(data) or not (self.need_poses and self.loss.pose),
            "the pose loss needs labels beside the clips, or --hopenet FILE. "
            "With --need-poses false the model trains without it, and has no free view",
        )
        return State.create(
            key, starting.trainable(key, model, self.optimizer), {"geometry": model.networks.geometry}
        )

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        """The three generating networks take a step, and the discriminator one on the same pictures."""
        params = {name: network.params for name, network in state.networks.items()}
        judge_params = params.pop("discriminator", None)

        def gradients(x: Examples) -> tuple[Params, Params, Scalars]:
            loss = functools.partial(self._generator_loss, state, frozen, x)
            found, (fake, variables, scalars) = jax.grad(loss, has_aux=True)(params)
            if judge_params is not None:
                judge_loss = functools.partial(
                    self._discriminator_loss, state.networks["discriminator"], x, fake
                )
                (value, variables["discriminator"]), found["discriminator"] = jax.value_and_grad(
                    judge_loss, has_aux=True
                )(judge_params)
                scalars["discriminator_loss"] = value
            return found, variables, scalars

        options: dict[str, Any] = {
            "flips": self.flips,
            "jitter": self.jitter,
            "hopenet": self.hopenet and frozen["hopenet"],
        }
        x, rate = examples.prepare(batch, state.key_for("examples"), **options), self.optimizer.rate(state)
        found, variables, scalars = accumulate(gradients, x, self.micro_batches)
        updated = {
            name: self.optimizer.update(network.replace(variables=variables[name]), found[name], rate)
            for name, network in state.networks.items()
        }
        return state.advance(**updated), scalars | {"learning_rate": rate}

    def export(self, state: State, data: Any) -> Animator:
        networks: dict[str, Any] = dict(state.networks)
        judge = networks.pop("discriminator", None)
        return Animator(
            networks=Networks(
                **{k: v.module for k, v in networks.items()}, geometry=state.extras["geometry"]
            ),
            size=data.size,
            posed=self._posed(data),
            discriminator=self.discriminator,
            params={name: network.params for name, network in networks.items()},
            variables={name: network.variables for name, network in networks.items()},
            extras={"discriminator": {"params": judge.params, **judge.variables}} if judge else {},
        )

    def _posed(self, data: Any) -> bool:
        return bool(self.loss.pose and (self.hopenet or data.posed))

    def _generator_loss(self, state: State, frozen: PyTree, x: Examples, params: Params) -> tuple[Any, tuple]:
        geometry, variables = state.extras["geometry"], {}

        def run(name: str, *inputs: Any) -> Any:
            output, variables[name] = state.networks[name](params[name], *inputs, geometry)
            return output

        frames = jnp.stack([x.source, x.driving, x.distortion.apply(x.driving)], 1)
        poses = Pose(
            *(y.reshape(-1, 3, *y.shape[1:]) for y in run("estimator", jax.lax.collapse(frames, 0, 2)))
        )
        source, driving, distorted = geometry.place(run("canonical", x.source)[:, None], poses).swapaxes(0, 1)
        fake = run("generator", x.source, source, driving)[0]

        terms: Scalars = {
            "equivariance": losses.equivariance(driving, distorted, x.distortion),
            "prior": losses.keypoint_prior(driving),
            "expression": mean(abs(poses.expression[:, 1]).sum((1, 2))),
        }
        if self.loss.translation:
            terms["translation"] = mean((poses.translation[:, 1] ** 2).sum(-1))
        pyramid = [(shrink(fake, n), shrink(x.driving, n)) for n in self.scales]
        if self.loss.perceptual:
            terms["perceptual"] = sum(self.perceptual(frozen["perceptual"], *pair) for pair in pyramid)
        if self.loss.pixel:
            terms["pixel"] = sum(pixel.l1(*pair) for pair in pyramid)
        if x.angles is not None:
            terms["pose"] = mean(abs(poses.angles[:, :2] - x.angles).sum(-1))
        if judge := state.networks.get("discriminator"):
            scales = list(zip(*(judge(judge.params, y)[0] for y in (fake, x.driving)), strict=True))
            terms["adversarial"] = sum(adversarial.GAMES[self.game][1](a[-1], b[-1]) for a, b in scales)
            terms["feature_matching"] = sum(sum(map(pixel.l1, a[:-1], b[:-1])) for a, b in scales)
        loss = sum(getattr(self.loss, name) * term for name, term in terms.items())
        return loss, (fake, variables, terms | {"loss": loss, "l1": pixel.l1(fake, x.driving)})

    def _discriminator_loss(
        self, judge: Network, x: Examples, fake: jax.Array, params: Params
    ) -> tuple[Any, Params]:
        (on_real, variables), (on_fake, _) = judge(params, x.driving), judge(params, fake)
        scales = zip(on_real, on_fake, strict=True)
        return sum(adversarial.GAMES[self.game][0](a[-1], b[-1]) for a, b in scales), variables
