"""face-vid2vid's training (Wang et al., 2021): rebuild one frame of a clip from another and its keypoints."""

import dataclasses
import functools
import logging
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ganjax import config
from ganjax.facevid import losses
from ganjax.facevid.discriminator import Discriminator
from ganjax.facevid.geometry import Pose, shrink
from ganjax.facevid.losses import Distortion, EarlyPerceptual
from ganjax.facevid.model import Animator, Networks, to_unit
from ganjax.losses import adversarial, pixel
from ganjax.nn import replicas
from ganjax.nn.replicas import mean
from ganjax.training import Adam, Network, State
from ganjax.types import Batch, Params, PyTree, Scalars, UserError, listing, require, require_choice
from ganjax.weights import Model

log = logging.getLogger(__name__)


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

    def __post_init__(self) -> None:
        require_choice(self, "game")
        require(self.scales and min(self.scales) > 0, "scales must be above zero")

    def load_frozen(self) -> PyTree:
        return {
            "perceptual": self.perceptual.load() if self.loss.perceptual else None,
            "hopenet": self.hopenet and losses.load_hopenet(self.hopenet),
        }

    def init(self, key: jax.Array, data: Any, start: Model | None) -> State:
        if start is not None and not isinstance(start, Animator):
            raise UserError(f"a {start.kind} model cannot start face-vid2vid")
        chosen = self._networks(data, start)
        require(
            self._posed(data) or not (self.need_poses and self.loss.pose),
            "the pose loss needs labels beside the clips, or --hopenet FILE. "
            "With --need-poses false the model trains without it, and has no free view",
        )
        examples = chosen.examples(data.size)
        if self.discriminator:
            examples["discriminator"] = self.discriminator, (jnp.zeros((1, data.size, data.size, 3)),)
        stored = (
            {name: {"params": p, **start.variables[name]} for name, p in start.params.items()}
            if start
            else {}
        )
        if start and start.discriminator == self.discriminator and "discriminator" in start.extras:
            stored["discriminator"] = start.extras["discriminator"]
        moments = {k: v for k, v in start.extras.get("adam", {}).items() if k in stored} if start else {}

        networks = {}
        for i, (name, (module, inputs)) in enumerate(examples.items()):
            if name in stored:
                variables = dict(stored[name])
                network = Network(module, variables.pop("params"), variables)
            else:
                network = Network.create(module, jax.random.fold_in(key, i), *inputs)
            networks[name] = _with_moments(self.optimizer.attach(network), moments.get(name))
        if start and not isinstance(key, jax.core.Tracer):
            fresh = [f"the {n}" for n in examples if n not in stored]
            fresh += [f"the {n}'s optimizer" for n in examples if n not in moments]
            log.info("left fresh, as the starting model lacks them: %s", ", ".join(fresh) or "nothing")
        return State.create(key, networks, {"geometry": chosen.geometry})

    def step(self, state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
        networks, geometry = dict(state.networks), state.extras["geometry"]
        judge, rate = networks.pop("discriminator", None), self.optimizer.rate(state)
        source, driving, angles = self._examples(state, batch, frozen)
        distortion = Distortion.draw(replicas.example_keys(state.key_for("distortion"), len(source)))
        judge_loss, fooling_loss = adversarial.GAMES[self.game]

        def generator_loss(params: Params) -> tuple[jax.Array, tuple]:
            variables = {}

            def run(name: str, *inputs: Any) -> Any:
                output, variables[name] = networks[name](params[name], *inputs, geometry)
                return output

            frames = jnp.stack([source, driving, distortion.apply(driving)], 1)
            poses = run("estimator", jax.lax.collapse(frames, 0, 2))
            poses = Pose(*(x.reshape(-1, 3, *x.shape[1:]) for x in poses))
            before, after, distorted = geometry.place(run("canonical", source)[:, None], poses).swapaxes(0, 1)
            fake = run("generator", source, before, after)[0]

            terms = self._reconstruction(frozen, fake, driving) | {
                "equivariance": losses.equivariance(after, distorted, distortion),
                "prior": losses.keypoint_prior(after),
                "expression": mean(abs(poses.expression[:, 1]).sum((1, 2))),
            }
            if angles is not None:
                terms["pose"] = mean(abs(poses.angles[:, :2] - angles).sum(-1))
            if judge:
                scales = list(zip(*(judge(judge.params, x)[0] for x in (fake, driving)), strict=True))
                terms["adversarial"] = sum(fooling_loss(a[-1], b[-1]) for a, b in scales)
                terms["feature_matching"] = sum(sum(map(pixel.l1, a[:-1], b[:-1])) for a, b in scales)
            loss = sum(getattr(self.loss, name) * term for name, term in terms.items())
            return loss, (fake, variables, terms | {"loss": loss, "l1": pixel.l1(fake, driving)})

        def discriminator_loss(params: Params, fake: jax.Array) -> tuple[jax.Array, Params]:
            assert judge
            (real_scales, variables), (fake_scales, _) = judge(params, driving), judge(params, fake)
            return sum(
                judge_loss(a[-1], b[-1]) for a, b in zip(real_scales, fake_scales, strict=True)
            ), variables

        params = {name: network.params for name, network in networks.items()}
        gradients, (fake, variables, scalars) = jax.grad(generator_loss, has_aux=True)(params)
        if judge:
            networks["discriminator"], gradient = judge, jax.value_and_grad(discriminator_loss, has_aux=True)
            (scalars["discriminator_loss"], variables["discriminator"]), gradients["discriminator"] = (
                gradient(judge.params, fake)
            )
        updated = {
            name: self.optimizer.update(network.replace(variables=variables[name]), gradients[name], rate)
            for name, network in networks.items()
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

    def _networks(self, data: Any, start: Animator | None) -> Networks:
        if start is None:
            if self.networks is None:
                raise UserError("this recipe starts from a trained model; name one with --init")
            return self.networks
        changes = config.differences(start.networks, self.networks or start.networks)
        require(
            not changes,
            listing("the starting model is not the recipe's (facevid-finetune takes any)", changes),
        )
        require(
            start.size == data.size,
            f"the starting model is for {start.size} pixels; pass --size {start.size}",
        )
        return start.networks

    def _posed(self, data: Any) -> bool:
        return bool(self.loss.pose and (self.hopenet or data.posed))

    def _examples(self, state: State, batch: Batch, frozen: PyTree) -> tuple[jax.Array, jax.Array, Any]:
        """Source frames, driving frames, and the (batch, 2, 3) angles of both if they are known."""
        frames, angles = to_unit(batch["frames"]), batch.get("poses")
        if self.flips:
            flip = jax.vmap(jax.random.bernoulli)(replicas.example_keys(state.key_for("flips"), len(frames)))
            frames = jnp.where(flip[:, None, None, None, None], frames[..., ::-1, :], frames)
            angles = (
                angles
                if angles is None
                else jnp.where(flip[:, None, None], angles * np.float32([-1, 1, -1]), angles)
            )
        if self.jitter:
            keys = replicas.example_keys(state.key_for("jitter"), len(frames))
            frames = jax.vmap(functools.partial(losses.jitter, amount=self.jitter))(keys, frames)
        if self.hopenet:
            angles = losses.hopenet(frozen["hopenet"], jax.lax.collapse(frames, 0, 2)).reshape(-1, 2, 3)
        return frames[:, 0], frames[:, 1], angles

    def _reconstruction(self, frozen: PyTree, fake: jax.Array, real: jax.Array) -> Scalars:
        pyramid, terms = [(shrink(fake, n), shrink(real, n)) for n in self.scales], {}
        if self.loss.perceptual:
            terms["perceptual"] = sum(self.perceptual(frozen["perceptual"], *pair) for pair in pyramid)
        return terms | ({"pixel": sum(pixel.l1(*pair) for pair in pyramid)} if self.loss.pixel else {})


def _with_moments(network: Network, moments: Params | None) -> Network:
    """The network with stored moments, old enough to need no correction for bias."""
    if moments is None:
        return network
    return network.replace(opt_state=optax.tree.set(network.opt_state, count=jnp.int32(10**6), **moments))
