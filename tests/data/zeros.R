# Rscript zeros.R, in this folder. It writes zeros.csv and zeros.json. R 4, MASS, tweedie, numDeriv, sandwich.
set.seed(16)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), exposure = round(runif(n, 0.5, 3), 2), w = 1 + rpois(n, 2))
d$k <- rnbinom(n, size = 2, mu = d$exposure * exp(0.3 + 0.5 * d$x))
d$cost <- round(tweedie::rtweedie(n, power = 1.4, mu = exp(2 + 0.4 * d$x), phi = 5), 3)
d$average <- round(rgamma(n, 1.5 * d$w, 1.5 * d$w / exp(1 + 0.3 * d$x)), 3)
write.csv(d, "zeros.csv", row.names = FALSE)

# Each likelihood is written out, in the order of our coefficients.
top <- function(loglik, start) {
  b <- nlminb(start, function(b) -sum(loglik(b)), control = list(rel.tol = 1e-14))$par
  total <- function(b) sum(loglik(b))
  for (step in 1:3) b <- b - solve(numDeriv::hessian(total, b), numDeriv::grad(total, b))
  list(estimate = b, se = sqrt(diag(solve(-numDeriv::hessian(total, b)))), loglik = total(b))
}
of_glm <- function(fit) list(estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = c(logLik(fit)))
mu <- function(b) exp(b[1] + b[2] * d$x)
mass <- function(k, b) dnbinom(k, size = exp(b[3]), mu = d$exposure * mu(b), log = TRUE)
above <- function(k, b) pnbinom(k, size = exp(b[3]), mu = d$exposure * mu(b), lower.tail = FALSE, log.p = TRUE)
hurdle <- function(is_zero, odds, rest) ifelse(is_zero, plogis(odds, log.p = TRUE), plogis(-odds, log.p = TRUE) + rest)
tweedie <- function(b, power, w = 1) log(tweedie::dtweedie.series(d$cost, power, mu(b), exp(b[3]) / w))
poisson <- glm(k ~ x + offset(log(exposure)), poisson, d, epsilon = 1e-14)
binomial <- MASS::glm.nb(k ~ x + offset(log(exposure)), d, epsilon = 1e-12)
limit <- 15

jsonlite::write_json(list(
  poisson = of_glm(poisson),
  poisson_hc3 = unname(sqrt(diag(sandwich::vcovHC(poisson, "HC3")))),
  poisson_deviance = deviance(poisson),
  negative_binomial = top(function(b) mass(d$k, b), c(0, 0, 0)),
  glm_nb = c(of_glm(binomial), deviance = deviance(binomial)),
  five_or_more = top(function(b) ifelse(d$k >= 5, above(4, b), mass(d$k, b)), c(0, 0, 0)),
  at_least_one = top(function(b) (mass(d$k, b) - above(0, b))[d$k > 0], c(0, 0, 0)),
  hurdle = top(function(b) hurdle(d$k == 0, b[4] + b[5] * d$x, mass(d$k, b) - above(0, b)), rep(0, 5)),
  tweedie = top(function(b) tweedie(b, 1 + plogis(b[4])), c(2, 0, 1.5, 0)),
  tweedie_fixed = top(function(b) tweedie(b, 1.5), c(2, 0, 1.5)),
  tweedie_precision = top(function(b) tweedie(b, 1 + plogis(b[4]), d$w), c(2, 0, 2.5, 0)),
  weibull_to_a_limit = top(function(b) {
    y <- pmax(d$cost, 1e-9)
    rest <- ifelse(y > limit, pweibull(limit, exp(b[3]), mu(b), FALSE, TRUE), dweibull(y, exp(b[3]), mu(b), TRUE))
    hurdle(d$cost == 0, b[4] + b[5] * d$x, rest)
  }, c(2, 0, 0, 0, 0)),
  gamma_precision = top(function(b) dgamma(d$average, exp(b[3]) * d$w, exp(b[3]) * d$w / mu(b), log = TRUE), c(1, 0, 0)),
  lognormal_precision = unname(confint(lm(log(average) ~ x, d, weights = w)))
), "zeros.json", digits = 12, auto_unbox = TRUE)
