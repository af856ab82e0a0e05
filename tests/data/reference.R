# Writes the table that the tests fit, and R's answers for it.
# Rscript tests/data/reference.R    (R 4.5.3, survival 3.8, flexsurv 2.3, sandwich, numDeriv)
library(survival); library(flexsurv); library(sandwich); library(numDeriv); library(splines)
set.seed(1)
n <- 120
d <- data.frame(x = round(rnorm(n), 3), u = round(runif(n, 1, 9), 2), g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("m", "w"), n, TRUE))
d$y <- round(exp(1 + 0.4 * d$x + 0.3 * (d$g == "b")) * rweibull(n, 1.7), 3)
d$event <- rbinom(n, 1, 0.7)
d$low <- ifelse(d$y < 1, 0, floor(d$y))
d$high <- ifelse(d$y > 6, NA, floor(d$y) + 1)
d$low[1:20] <- d$high[1:20] <- d$y[1:20]
d$entry <- round(d$y * runif(n, 0, 0.5), 3)
d$exit <- round(d$y + runif(n, 1, 6), 3)
d$count <- sample(1:3, n, TRUE)
d$k <- c("p", "q")
d$cluster <- rep(1:20, each = 6)
write.csv(d, "tests/data/reference.csv", row.names = FALSE, na = "")

# survreg's last coefficient is log(1 / shape) for Weibull and log-logistic.
from_survreg <- function(fit, V = vcov(fit)) {
  flip <- if (fit$dist == "lognormal") 1 else -1
  list(estimate = unname(c(coef(fit), flip * log(fit$scale))), se = unname(sqrt(diag(V))), loglik = fit$loglik[2])
}
from_loglik <- function(loglik, start) {
  best <- nlminb(start, function(p) -loglik(p), control = list(rel.tol = 1e-14))$par
  for (step in 1:3) best <- best - solve(hessian(loglik, best), grad(loglik, best))
  list(estimate = best, se = sqrt(diag(solve(-hessian(loglik, best)))), loglik = loglik(best))
}
gamma_maxwell <- function(p, y = d$y, x = d$x) {
  scale <- exp(p[1] + p[2] * x)
  hazard <- -pgamma((y / scale)^2, 1.5, lower.tail = FALSE, log.p = TRUE)
  list(log_pdf = log(4 / sqrt(pi) * y^2 / scale^3) - (y / scale)^2 + (exp(p[3]) - 1) * log(hazard) - lgamma(exp(p[3])), cdf = pgamma(hazard, exp(p[3])))
}
exact <- function(p, rows = seq_len(n)) sum(gamma_maxwell(p)$log_pdf[rows])
plain <- survreg(Surv(y) ~ x, d)
right <- survreg(Surv(y, event) ~ x + g, d)
gengamma <- flexsurvreg(Surv(y, event) ~ x, data = d, dist = "gengamma", control = list(reltol = 1e-14))
shaped <- flexsurvreg(Surv(y, event) ~ x, anc = list(shape = ~h), data = d, dist = "weibull", control = list(reltol = 1e-14))
scores <- residuals(plain, "dfbeta") %*% solve(vcov(plain))
bartlett <- outer(1:n, 1:n, function(i, j) pmax(1 - abs(i - j) / 4, 0))
best <- from_loglik(exact, c(1, 0, 0))
without <- sapply(1:5, function(i) from_loglik(function(p) exact(p, -i), best$estimate)$estimate)
profile <- function(slope) from_loglik(function(p) exact(c(p[1], slope, p[2])), c(1, 0))$loglik - best$loglik + qchisq(0.95, 1) / 2
v <- gamma_maxwell(best$estimate)$cdf
tenth <- predict(right, data.frame(x = 0.5, g = "b"), type = "uquantile", p = 0.1, se.fit = TRUE)
gamma_glm <- glm(y ~ x, Gamma("log"), d, control = list(epsilon = 1e-13))
formulas <- c("x * g", "g * h", "g:x", "0 + g + h", "0 + x + g:h", "(x + u + h)^2 - x:u", "g / x", "poly(u, 3)", "bs(u, df = 5)", "ns(u, df = 3):h",
              "log(u) + I(x^2) + scale(u)", "ns(u, knots = c(3, 6))", "x + offset(log(u))", "0 + x:h + g:k")

jsonlite::write_json(list(
  fits = list(
    right = from_survreg(right),
    left = from_survreg(survreg(Surv(y, event, type = "left") ~ x, d, dist = "lognormal")),
    interval = from_survreg(survreg(Surv(ifelse(low == 0, NA, low), high, type = "interval2") ~ x, d, dist = "loglogistic")),
    frequency = from_survreg(survreg(Surv(y, event) ~ x, d, weights = count)),
    sandwich = from_survreg(plain, sandwich(plain)),
    cluster = from_survreg(plain, vcovCL(plain, cluster = d$cluster, type = "HC0")),
    hac = from_survreg(plain, vcov(plain) %*% t(scores) %*% bartlett %*% scores %*% vcov(plain)),
    sampling = from_survreg(survreg(Surv(y) ~ x, d, weights = count / mean(d$count), robust = TRUE)),
    generalized_gamma = list(estimate = unname(coef(gengamma)[c(1, 4, 2, 3)]), se = unname(sqrt(diag(vcov(gengamma)))[c(1, 4, 2, 3)]), loglik = gengamma$loglik),
    shape_formula = list(estimate = unname(coef(shaped)[c(2, 3, 1, 4)]), se = unname(sqrt(diag(vcov(shaped)))[c(2, 3, 1, 4)]), loglik = shaped$loglik),
    gamma_maxwell = best,
    censored_gamma_maxwell = from_loglik(function(p) with(gamma_maxwell(p), sum(ifelse(d$event == 1, log_pdf, log(1 - cdf)))), c(1, 0, 0)),
    truncated = from_loglik(function(p) exact(p) - sum(log(gamma_maxwell(p, d$exit)$cdf - gamma_maxwell(p, d$entry)$cdf)), c(1, 0, 0))
  ),
  formulas = sapply(formulas, function(text) from_survreg(survreg(as.formula(paste("Surv(y) ~", text)), d)), simplify = FALSE),
  quantile = exp(unname(tenth$fit) + c(0, -1, 1) * qnorm(0.975) * unname(tenth$se.fit)),
  deviance_residuals = unname(residuals(survreg(Surv(y) ~ x, d), "deviance")),
  glm_deviance = deviance(gamma_glm),
  likelihood_distance = apply(without, 2, function(p) 2 * (best$loglik - exact(p))),
  cook = apply(without - best$estimate, 2, function(change) -drop(change %*% hessian(exact, best$estimate) %*% change)),
  profile = c(uniroot(profile, c(0, best$estimate[2]), tol = 1e-9)$root, uniroot(profile, c(best$estimate[2], 1), tol = 1e-9)$root),
  ks = unname(ks.test(v, "punif")$statistic),
  ljung_box = unname(Box.test(qnorm(v), 10, "Ljung")$statistic),
  step = attr(terms(step(survreg(Surv(y, event) ~ x * h + g + u, d), trace = 0)), "term.labels")
), "tests/data/reference.json", auto_unbox = TRUE, digits = 10)
