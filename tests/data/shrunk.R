# Rscript shrunk.R, in this folder. It writes shrunk.csv and shrunk.json. R 4, mgcv, lme4, glmmTMB, glmnet.
set.seed(17)
d <- data.frame(g = rep(1:12, each = 15), h = sample(8, 180, TRUE), t = sample(10, 180, TRUE), x = round(rnorm(180), 2), z = round(rnorm(180), 2))
d$arm <- d$g %% 2
d$part <- rep(1:3, 60)
level <- 1 + 0.3 * d$x + 0.4 * d$arm + rnorm(12, 0, 0.5)[d$g] + rnorm(8, 0, 0.3)[d$h]
d$y <- signif(rgamma(180, 4, 4 / exp(level + rnorm(12, 0, 0.25)[d$g] * d$x + rnorm(36, 0, 0.3)[3 * d$g + d$part - 3])), 5)
d$k <- rpois(180, exp(level))
d$curved <- signif(rlnorm(180, sin(d$t / 1.5) + 0.3 * d$x, 0.4), 5)
write.csv(d, "shrunk.csv", row.names = FALSE)
d[c("g", "h", "part")] <- lapply(d[c("g", "h", "part")], factor)

of_tmb <- function(...) {
  fit <- glmmTMB::glmmTMB(..., data = d)
  every <- glmmTMB::VarCorr(fit)$cond
  list(loglik = c(logLik(fit)), estimate = unname(glmmTMB::fixef(fit)$cond), se = unname(sqrt(diag(vcov(fit)$cond))),
       sd = unname(unlist(lapply(every, attr, "stddev"))))
}
# With ten distinct values, both have the whole smoothing spline.
spline <- mgcv::gam(log(curved) ~ x + s(t, bs = "cr", k = 10), data = d, method = "REML")
at <- predict(spline, data.frame(t = c(1, 4.5, 10, 12), x = 0), se.fit = TRUE)
counts <- lme4::glmer(k ~ x + arm + (1 | g), d, poisson, nAGQ = 25)
slopes <- lme4::lmer(log(y) ~ x + (x | g), d, REML = FALSE)
nested <- lme4::lmer(log(y) ~ x + arm + (1 | g / part), d)
columns <- model.matrix(~ x + z + arm + t + h, d)[, -1]
net <- function(alpha) as.numeric(coef(glmnet::glmnet(columns, d$k, "poisson", alpha = alpha, lambda = c(1, 0.2), thresh = 1e-14))[, 2])

jsonlite::write_json(list(
  spline = list(edf = sum(spline$edf) - 2, sigma = sqrt(spline$sig2), at = unname(c(at$fit)), se = unname(c(at$se.fit)), slope = unname(coef(spline)[2])),
  counts = list(estimate = unname(lme4::fixef(counts)), se = unname(sqrt(diag(as.matrix(vcov(counts))))),
                sd = unname(lme4::getME(counts, "theta")), effects = lme4::ranef(counts)$g[[1]]),
  slopes = list(loglik = c(logLik(slopes)) - sum(log(d$y)), sd = as.data.frame(lme4::VarCorr(slopes))$sdcor[1:3], effects = unname(unlist(lme4::ranef(slopes)$g))),
  nested_reml_se = unname(sqrt(diag(as.matrix(vcov(nested))))),
  crossed = of_tmb(y ~ x + (1 | g) + (1 | h), family = Gamma("log")),
  nested = of_tmb(k ~ x + (1 | g / part) + (1 | h), family = poisson),
  lasso = net(1), elastic_net = net(0.5), ridge = net(0)
), "shrunk.json", auto_unbox = TRUE, digits = 9)
