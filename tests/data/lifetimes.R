# Rscript lifetimes.R, in this folder. It writes lifetimes.csv and lifetimes.json. R 4, flexsurv, survival.
library(flexsurv)
set.seed(18)
n <- 240
d <- data.frame(arm = rep(0:1, n / 2), x = round(rnorm(n), 2), rate = round(runif(n, 0.01, 0.08), 3))
own <- ifelse(runif(n) < plogis(-0.8 + 0.7 * d$arm), Inf, rweibull(n, 1.6, exp(0.7 + 0.3 * d$x)))
other <- rexp(n, d$rate)
end <- runif(n, 5, 12)
d$y <- round(pmin(own, other, end), 4)
d$cause <- ifelse(own < pmin(other, end), 1, ifelse(other < end, 2, 0))
d$event <- 1 * (d$cause > 0)
write.csv(d, "lifetimes.csv", row.names = FALSE)

new <- data.frame(arm = 1, x = 0.5)
strict <- list(reltol = 1e-14, maxit = 5000)
of <- function(fit) {
  at <- function(...) summary(fit, new, ci = FALSE, tidy = TRUE, ...)$est
  list(loglik = fit$loglik, slopes = unname(fit$res[c("arm", "x"), "est"]), se = unname(fit$res[c("arm", "x"), "se"]),
       predicted = c(at(t = c(1, 20)), at(type = "hazard", t = 2), at(type = "rmst", t = 15), at(type = "quantile", quantiles = 0.25)))
}
f <- Surv(y, event) ~ arm + x
cure <- function(theta) {
  p <- plogis(theta[4] + theta[5] * d$arm); scale <- exp(theta[1] + theta[2] * d$x); shape <- exp(theta[3])
  -sum(ifelse(d$event == 1, log(1 - p) + dweibull(d$y, shape, scale, log = TRUE), log(p + (1 - p) * pweibull(d$y, shape, scale, FALSE))))
}
cured <- optim(c(1, 0, 0, 0, 0), cure, method = "BFGS", hessian = TRUE, control = strict)
km <- summary(survfit(Surv(y, event) ~ 1, d[d$arm == 1, ]), times = c(1, 3, 6))
jsonlite::write_json(list(
  weibull_hazards = of(flexsurvreg(f, data = d, dist = "weibullPH", control = strict)),
  gompertz = of(flexsurvreg(f, data = d, dist = "gompertz", control = strict)),
  spline = of(flexsurvspline(f, data = d, k = 2, control = strict)),
  spline_odds = of(flexsurvspline(f, data = d, k = 1, scale = "odds", control = strict)),
  spline_varying = of(flexsurvspline(f, data = d, knots = log(c(1, 3)), anc = list(gamma1 = ~arm), control = strict)),
  excess = of(flexsurvreg(f, data = d, dist = "weibullPH", bhazard = rate, control = strict)),
  cure = list(loglik = -cured$value, estimate = cured$par, se = sqrt(diag(solve(cured$hessian)))),
  kaplan_meier = list(survival = km$surv, at_risk = km$n.risk)
), "lifetimes.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
