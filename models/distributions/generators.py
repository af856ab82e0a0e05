"""The generators. Each turns a baseline's cdf G, with survival S, into a new cdf.

Sources: gamma, Zografos and Balakrishnan (2009); beta, Eugene, Lee and Famoye (2002); odd log-logistic, Gleaton and
Lynch (2006); transmuted, Shaw and Buckley (2007); alpha power, Mahdavi and Kundu (2017); Kumaraswamy, Cordeiro and
de Castro (2011); Marshall and Olkin (1997); Topp-Leone, Al-Shomrani et al. (2016); Lindley, Cakmakyapan and
Ozel (2016).
"""

from models.distributions.beta_law import Beta
from models.distributions.family import ATANH, Generator, Shape
from models.distributions.gamma_law import gamma_law
from models.distributions.laws import Curve, Gumbel, Law, Logistic, mirror
from models.distributions.maxwell_law import Maxwell
from models.numerics.jets import Jet, where
from models.numerics.special import LOG_2, exp, exp_remainder, log, log_exprel, log_softplus, logaddexp, softplus

_ALPHA = (Shape("alpha"),)
_ALL_OF_IT = 45
"""Past this log, the log of a number is lost beside it."""
_A_B = (Shape("a"), Shape("b"))


def _exponentiated(law: Law, alpha: Jet) -> Law:
    return mirror(Gumbel(mirror(law).log_cumulative_hazard + alpha))


def _reweighted(law: Law, on_cdf: Jet, on_survival: Jet, on_density: Jet) -> Law:
    """The law whose cdf, survival and density are the baseline's times these log factors."""
    log_odds = law.log_odds
    log_slope = log_odds.log_slope + (on_density - on_cdf - on_survival)
    return Logistic(Curve(log_odds.at + (on_cdf - on_survival), log_slope))


def _transmuted(law: Law, atanh_lambda: Jet) -> Law:
    """Each factor is a sum of positive terms, so none cancels as lambda reaches ±1."""
    below = law.log_survival + (LOG_2 - softplus(-2 * atanh_lambda))  # S (1 + lambda)
    above = law.log_cdf + (LOG_2 - softplus(2 * atanh_lambda))  # G (1 - lambda)
    return _reweighted(law, logaddexp(law.log_cdf, below), logaddexp(law.log_survival, above), logaddexp(below, above))


def _alpha_power(law: Law, alpha: Jet) -> Law:
    below, above, total = alpha * exp(law.log_cdf), alpha * exp(law.log_survival), log_exprel(alpha)
    return _reweighted(law, log_exprel(below) - total, log_exprel(-above) - log_exprel(-alpha), below - total)


def lindley_law(x: Curve, log_theta: Jet) -> Law:
    """Survival (1 + u) exp(-e^x), with u = e^x / (1 + theta). Its cumulative hazard is theta u + u - log(1 + u)."""
    log_u = x.at - softplus(log_theta)
    excess = where(
        log_u.value > _ALL_OF_IT,
        lambda: log_u,
        lambda: 2 * log_softplus(log_u) - LOG_2 + log(exp_remainder(softplus(log_u))),
    )
    at = logaddexp(log_u + log_theta, excess)
    return Gumbel(Curve(at, x.log_slope + (log_u - at) + logaddexp(log_theta, -softplus(-log_u))))


GENERATORS = (
    Generator(
        "gamma",
        "P(alpha, -log S)",
        lambda law, alpha: gamma_law(alpha, law.log_cumulative_hazard - alpha),
        _ALPHA,
        one_peak_with=("exponential", "rayleigh", "maxwell"),
    ),
    Generator("beta", "I_G(a, b)", lambda law, a, b: Beta(a, b, law.log_odds), _A_B),
    Generator(
        "odd_loglogistic",
        "G^alpha / (G^alpha + S^alpha)",
        lambda law, alpha: Logistic(law.log_odds.times(alpha)),
        (Shape("alpha", spread_power=-1),),
        absorbed_by=("loglogistic",),
    ),
    Generator("transmuted", "G (1 + lambda S)", _transmuted, (Shape("lambda", ATANH),)),
    Generator("alpha_power", "(alpha^G - 1) / (alpha - 1)", _alpha_power, _ALPHA),
    Generator(
        "maxwell",
        "P(3/2, (G / (theta S))²)",
        lambda law, theta: Maxwell((law.log_odds - theta).times(Jet(LOG_2))),
        (Shape("theta"),),
        absorbed_by=("loglogistic",),
        identity_at_zero=False,
    ),
    Generator(
        "exponentiated",
        "G^alpha",
        _exponentiated,
        _ALPHA,
        absorbed_by=("inverse_exponential", "inverse_weibull", "inverse_lomax"),
    ),
    Generator(
        "kumaraswamy",
        "1 - (1 - G^a)^b",
        lambda law, a, b: Gumbel(_exponentiated(law, a).log_cumulative_hazard + b),
        _A_B,
        absorbed_by=("inverse_exponential", "inverse_weibull", "inverse_lomax"),
    ),
    Generator(
        "marshall_olkin",
        "G / (G + alpha S)",
        lambda law, alpha: Logistic(law.log_odds - alpha),
        _ALPHA,
        absorbed_by=("loglogistic",),
    ),
    Generator(
        "topp_leone",
        "(1 - S²)^alpha",
        lambda law, alpha: _exponentiated(Gumbel(law.log_cumulative_hazard + LOG_2), alpha),
        _ALPHA,
        identity_at_zero=False,
    ),
    Generator(
        "lindley",
        "1 - (1 - theta log(S) / (1 + theta)) S^theta",
        lambda law, theta: lindley_law(law.log_cumulative_hazard + theta, theta),
        (Shape("theta"),),
        identity_at_zero=False,
    ),
)
