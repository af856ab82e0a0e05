# The R peers. Reads one JSON request, and prints the seconds that the task took and its answer.
request <- jsonlite::fromJSON(file("stdin"))
suppressPackageStartupMessages(library(request$package, character.only = TRUE))
numbers <- readBin(request$file, "double", file.size(request$file) / 8)
d <- setNames(as.data.frame(matrix(numbers, ncol = length(request$names))), request$names)
if (is.null(d$event)) d$event <- 1
covariates <- grep("^x", names(d), value = TRUE)
plain <- reformulate(c("1", covariates), "y")
censored <- reformulate(c("1", covariates), "Surv(y, event)")
X <- model.matrix(plain, d)

# Gamma-Maxwell regression as its paper fits it: BFGS on the log-likelihood.
hazard <- function(theta, X, y) -pgamma((y / exp(drop(X %*% head(theta, -1))))^2, 1.5, lower.tail = FALSE, log.p = TRUE)
loglik <- function(theta, X, y) {
  log_z <- log(y) - drop(X %*% head(theta, -1))
  alpha <- exp(tail(theta, 1))
  sum(log(4 / sqrt(pi)) + 3 * log_z - exp(2 * log_z) - log(y) + (alpha - 1) * log(hazard(theta, X, y)) - lgamma(alpha))
}
bfgs <- function(X, y, start = c(qr.solve(X, log(y)), 0), hessian = FALSE) {
  optim(start, function(theta) -loglik(theta, X, y), method = "BFGS", hessian = hessian, control = list(maxit = 1000, reltol = 1e-10))
}
draw <- function(scale, alpha) scale * sqrt(qgamma(-rgamma(length(scale), alpha), 1.5, lower.tail = FALSE, log.p = TRUE))
sorted_residuals <- function(theta, y) sort(qnorm(pgamma(hazard(theta, X, y), exp(tail(theta, 1)))))

# Each task does its preparation, and returns the work that is timed.
tasks <- list(
  optim = function() function() -bfgs(X, d$y, hessian = TRUE)$value,
  survreg = function() function() survreg(censored, d, dist = request$family)$loglik[2],
  gamlss = function() function() as.numeric(logLik(gamlss(plain, family = WEI, data = d, trace = FALSE))),
  flexsurv = function() function() {
    anc <- if (is.null(request$shape)) NULL else list(shape = as.formula(request$shape))
    flexsurvreg(censored, data = d, dist = request$family, anc = anc)$loglik
  },
  spline = function() function() flexsurvspline(censored, data = d, k = 2)$loglik,
  # One of the examples in flexsurv's manual, with its data.
  example = function() function() {
    fit <- eval(str2lang(request$call))
    list(loglik = fit$loglik, data = eval(fit$call$data))
  },
  glm_nb = function() function() as.numeric(logLik(glm.nb(plain, d))),
  tw = function() function() coef(gam(plain, family = tw(), data = d))[2:6],
  bam = function() function() {
    fit <- bam(y ~ s(x0, k = request$k) + s(x1, k = request$k) + s(x2, k = request$k), Gamma("log"), d, discrete = TRUE, nthreads = 2)
    fit$linear.predictors[1:200]
  },
  gammals = function() function() {
    gam(list(y ~ s(x0, k = request$k, bs = "cr"), ~ s(x1, k = request$k, bs = "cr")), gammals(), d)$linear.predictors[1:200, 1]
  },
  gamlss_pb = function() function() gamlss(y ~ pb(x0), ~ pb(x1), family = GA, data = d, trace = FALSE)$mu.lp[1:200],
  crossed = function() {
    d[c("g", "h")] <- lapply(d[c("g", "h")], factor)
    function() fixef(glmmTMB(update(plain, . ~ . + (1 | g) + (1 | h)), d, Gamma("log")))$cond[-1]
  },
  # The root mean squared error of the log mean, for each numbered data set.
  curves = function() function() {
    sapply(split(d, d$case), function(rows) {
      family <- switch(request$family, gamma = Gamma("log"), poisson = poisson(), lognormal = gaussian())
      if (request$family == "lognormal") rows$y <- log(rows$y)
      fit <- gam(y ~ s(x0, k = request$k), family, rows, method = "REML")
      sqrt(mean((fit$linear.predictors - rows$truth)^2))
    }, USE.NAMES = FALSE)
  },
  quantiles = function() {
    fit <- flexsurvreg(censored, data = d, dist = "weibull")
    function() summary(fit, d[seq_len(request$rows), ], type = "quantile", quantiles = 0.9, tidy = TRUE)$est[1:5]
  },
  choose = function() function() {
    first <- gamlss(plain, family = LOGNO, data = d, trace = FALSE)
    capture.output(table <- chooseDist(first, k = 2, type = "extra", extra = request$families))
    unname(table[request$families, 1])
  },
  deletion = function() {
    theta <- bfgs(X, d$y)$par
    function() sapply(seq_len(request$refits), function(i) 2 * (loglik(theta, X, d$y) - loglik(bfgs(X[-i, ], d$y[-i], theta)$par, X, d$y)))
  },
  envelope = function() {
    theta <- bfgs(X, d$y)$par
    function() {
      curves <- replicate(request$refits, {
        y <- draw(exp(drop(X %*% head(theta, -1))), exp(tail(theta, 1)))
        sorted_residuals(bfgs(X, y, theta)$par, y)
      })
      apply(curves, 1, median)[round(nrow(X) * c(0.2, 0.5, 0.8))]
    }
  },
  study = function() function() {
    mean(sapply(rep(request$sizes, request$refits), function(n) {
      exp(bfgs(matrix(1, n), draw(rep(2.75, n), 2), log(c(2.75, 2)), hessian = TRUE)$par[2])
    }))
  },
  # The log-likelihood of each numbered data set, or NA where the fit stops with an error.
  sweep = function() function() {
    sapply(split(d, d$case), function(rows) tryCatch(suppressWarnings(
      if (request$package == "survival") survreg(censored, rows, dist = request$family)$loglik[2]
      else flexsurvreg(censored, data = rows, dist = request$family)$loglik
    ), error = function(e) NA), USE.NAMES = FALSE)
  }
)

set.seed(1)
work <- tasks[[request$task]]()
times <- c()
while (!(length(times) && isTRUE(request$once)) && sum(times) < (if (length(times) > 3) 3 else 10)) {
  started <- Sys.time()
  value <- work()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
seconds <- median(if (length(times) > 1) times[-1] else times) * (if (is.null(request$scale_up)) 1 else request$scale_up)
cat("\n", jsonlite::toJSON(list(seconds = seconds, value = unname(value)), auto_unbox = TRUE, digits = NA, na = "null"), "\n", sep = "")
