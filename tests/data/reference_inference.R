# R's answers for what is computed from a fit, on the table that reference.R writes.
# Rscript tests/data/reference_inference.R    (R 4.5.3, survival 3.8, sandwich)
library(survival); library(sandwich)
d <- read.csv("tests/data/reference.csv", stringsAsFactors = TRUE)
n <- nrow(d)
weibull <- function(formula, data = d) do.call(survreg, list(formula, data, control = survreg.control(rel.tolerance = 1e-13)))

# survreg's last coefficient is log(1 / shape).
flip <- function(V) { signs <- c(rep(1, nrow(V) - 1), -1); unname(V * outer(signs, signs)) }
estimates <- function(fit) unname(c(coef(fit), -log(fit$scale)))
plain <- weibull(Surv(y) ~ x)
right <- weibull(Surv(y, event) ~ x + g)
k <- attr(logLik(right), "df")
wald <- drop(coef(right)[3:4] %*% solve(vcov(right)[3:4, 3:4], coef(right)[3:4]))
newey_west <- function(scores, lags) {
  steps <- seq_len(nrow(scores))
  bartlett <- outer(steps, steps, function(i, j) pmax(1 - abs(i - j) / (lags + 1), 0))
  flip(vcov(plain) %*% t(scores) %*% bartlett %*% scores %*% vcov(plain))
}
without_cluster <- sapply(1:20, function(g) estimates(weibull(Surv(y) ~ x, d[d$cluster != g, ])))
curve <- function(fit) list(time = fit$time[fit$n.event > 0], survival = fit$surv[fit$n.event > 0])
full <- survreg(Surv(y, event) ~ x * h + g + u, d)
path <- function(fit) list(moves = I(as.character(fit$anova$Step)[-1]), values = I(fit$anova$AIC))
rounded <- round(d$y / 2) * 2
by_rounding <- weibull(Surv(ifelse(rounded == 0, NA, rounded - 1), rounded + 1, type = "interval2") ~ x)
inverse_gaussian <- glm(y ~ x, inverse.gaussian("log"), d, control = list(epsilon = 1e-14, maxit = 200))
box <- Box.test(qnorm(pweibull(d$y, 1 / plain$scale, predict(plain))), 10, "Ljung")

# The first scheme of the gamma-Maxwell paper's Table 1.
set.seed(1)
errors <- replicate(20000, {
  y <- 2.75 * sqrt(qgamma(-rgamma(50, 2), 1.5, lower.tail = FALSE, log.p = TRUE))
  cost <- function(p) {
    z <- y / exp(p[1])
    -sum(2 * log(z) - z^2 - p[1] + (exp(p[2]) - 1) * log(-pgamma(z^2, 1.5, lower.tail = FALSE, log.p = TRUE)) - lgamma(exp(p[2])))
  }
  exp(nlminb(log(c(2.75, 2)), cost)$par) - c(2.75, 2)
})
study <- apply(errors, 1, function(e) list(bias = mean(e), bias_se = sd(e) / sqrt(20000), mse = mean(e^2), mse_se = sd(e^2) / sqrt(20000)))

jsonlite::write_json(list(
  right = list(
    estimate = estimates(right), covariance = flip(vcov(right)), p_value = unname(summary(right)$table[, "p"]),
    criteria = list(aic = AIC(right), aicc = AIC(right, k = 2 * n / (n - k - 1)), bic = AIC(right, k = log(n)), hqic = AIC(right, k = 2 * log(log(n)))),
    wald = list(statistic = wald, p_value = pchisq(wald, 2, lower.tail = FALSE)),
    deviance_residuals = unname(residuals(right, "deviance")),
    likelihood_ratio = anova(weibull(Surv(y, event) ~ x), right)$Deviance[2]
  ),
  rounded = list(estimate = estimates(by_rounding), covariance = flip(vcov(by_rounding)), loglik = by_rounding$loglik[2]),
  hac = list(
    default_lags = flip(NeweyWest(plain, lag = 4, prewhite = FALSE)),
    shuffled = flip(NeweyWest(plain, lag = 3, order.by = (37 * 0:119) %% 120, prewhite = FALSE)),
    by_cluster = newey_west(rowsum(estfun(plain), d$cluster), 2)
  ),
  jackknife_se = sqrt(19 / 20 * rowSums((without_cluster - estimates(plain))^2)),
  kaplan_meier = list(
    plain = curve(survfit(Surv(ceiling(y), event) ~ 1, d, weights = count)),
    entry = curve(survfit(Surv(floor(2 * entry), ceiling(y), event) ~ 1, d, weights = count))
  ),
  steps = list(
    backward_aic = path(step(full, trace = 0, direction = "backward")),
    backward_bic = path(step(full, trace = 0, direction = "backward", k = log(n))),
    forward_aic = path(step(survreg(Surv(y, event) ~ 1, d), ~ x * h + g + u, trace = 0, direction = "forward"))
  ),
  study = study,
  inverse_gaussian_deviance = deviance(inverse_gaussian),
  ljung_box = list(statistic = unname(box$statistic), p_value = box$p.value)
), "tests/data/reference_inference.json", auto_unbox = TRUE, digits = 10)
