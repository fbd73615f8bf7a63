"""One answer from several networks, each weighed by how well it answered for examples that it never saw."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cnnserve_training.data.examples import Examples
from cnnserve_training.evidence import Outcome
from cnnserve_training.fitting.losses import cross_entropy, row_weights
from cnnserve_training.fitting.optimizers import minimise
from cnnserve_training.notes import note

_PRIOR_EXAMPLES = 4  # the pull towards each voter's own share, which keeps a few examples from deciding
_LEAST_SHARE = 0.08  # below it, a voter is not worth its cost in each request
_SMOOTHING = 0.01
_SPREADS = torch.logspace(-1, 1.2, 45)  # of the scores, among which each voter's is chosen


@dataclass(frozen=True)
class Voter:
    name: str
    network: nn.Module
    out_of_fold: Tensor  # its scores for each training row
    prior: float = 1
    must_earn_its_place: bool = False  # by making the blend surely better, since it costs many times the others


class Blend(nn.Module):
    def __init__(self, voters: list[nn.Module], weights: list[float]) -> None:
        super().__init__()
        self.voters, self.weights = nn.ModuleList(voters), weights

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (weight * voter(x) for weight, voter in zip(self.weights, self.voters, strict=True))
        total: Tensor = sum(others, first)
        return total


def blend(voters: list[Voter], in_folds: Tensor, validation: Examples, balance: float) -> tuple[Blend, Tensor]:
    """With it come its scores for the rows that are `in_folds`, which are `validation`."""
    scores = torch.stack([voter.out_of_fold[in_folds] for voter in voters])
    scales = torch.stack([logit_scale(each, validation, balance) for each in scores])
    scaled, priors = scores * scales[:, None, None], torch.tensor([voter.prior for voter in voters])

    def among(chosen: Tensor) -> tuple[Tensor, Outcome]:
        shares = torch.zeros(len(voters))
        shares[chosen] = _shares(scaled[chosen], priors[chosen], validation, balance)
        return shares, Outcome.of((scaled * shares[:, None, None]).sum(0), validation)

    shares, of_all = among(torch.ones(len(voters), dtype=torch.bool))
    kept, cheap = shares >= _LEAST_SHARE * shares.sum(), torch.tensor([not each.must_earn_its_place for each in voters])
    if cheap.any() and not cheap.all() and not of_all.beats(among(cheap)[1]):
        kept = cheap
    shares = among(kept)[0]
    for voter, own, share in zip(voters, scores, shares / shares.sum(), strict=True):
        fate = f"it has {share:.0%} of the vote" if share else "it is dropped"
        note(f"{voter.name}: {Outcome.of(own, validation).hits.mean():.1%} right out of fold; {fate}")
    networks = [voter.network for voter, is_kept in zip(voters, kept, strict=True) if is_kept]
    return Blend(networks, (shares * scales)[kept].tolist()), (scaled * shares[:, None, None]).sum(0)


def logit_scale(scores: Tensor, examples: Examples, balance: float) -> Tensor:
    """The factor that makes likely logits of them."""
    wanted, weights = torch.from_numpy(examples.wanted), row_weights(examples, balance)
    centred = scores - scores.mean(1, keepdim=True) if examples.label_sets is None else scores
    factors = _SPREADS / (centred.square().mean().sqrt() + 1e-9)
    smoothing = min(0.5, _SMOOTHING + 1 / len(wanted))
    return factors[
        torch.stack([weights @ cross_entropy(each * scores, wanted, smoothing) for each in factors]).argmin()
    ]


def _shares(scaled: Tensor, priors: Tensor, examples: Examples, balance: float) -> Tensor:
    wanted, weights = torch.from_numpy(examples.wanted), row_weights(examples, balance)
    priors = priors / priors.sum()
    logarithms = priors.log().requires_grad_()

    def cost() -> Tensor:
        shares = logarithms.exp()
        misfit = weights @ cross_entropy((scaled * shares[:, None, None]).sum(0), wanted, _SMOOTHING)
        return (misfit + _PRIOR_EXAMPLES * (shares - priors * logarithms).sum()) / len(wanted)

    minimise(cost, [logarithms], steps=40)
    return logarithms.detach().exp()
