# Priors on kappa, and the curve that each family has for it.

kappa_prior_of <- function(name, given, cdf) {
  for (argument in names(given)) {
    ends <- switch(argument, loc = c(-Inf, Inf), prob = c(0, 1), c(0, Inf))
    if (!is_number(given[[argument]], ends[1], ends[2])) {
      refuse(name, ": ", argument, " must be one number between ", ends[1], " and ", ends[2], ".")
    }
  }
  structure(
    list(
      stan = sprintf("%s(%s)", name, toString(number(unlist(given)))),
      cdf = cdf,
      text = sprintf("%s(%s)", name, toString(signif(unlist(given), 3)))
    ),
    class = "predcp_kappa_prior"
  )
}

predcp_kappa_r2 <- function(a = 0.5, b = 0.5) {
  kappa_prior_of("predcp_kappa_r2", list(a = a, b = b), function(x) {
    ifelse(x < 1, pbeta(1 / (1 + 0.5 / x), a, b), pbeta(1 / (1 + 2 * x), b, a, lower.tail = FALSE))
  })
}
predcp_kappa_r2_between <- function(low, high, prob = 0.9) {
  if (!is_number(low, 0, 1) || !is_number(high, low, 1) || !is_number(prob, 0, 1)) {
    refuse("predcp_kappa_r2_between needs 0 < low < high < 1, and a prob between 0 and 1.")
  }
  tail <- (1 - prob) / 2
  b_for <- function(a) exp(root(\(x) tail - pbeta(high, a, exp(x), lower.tail = FALSE)))
  a <- exp(root(\(x) tail - pbeta(low, exp(x), b_for(exp(x)))))
  predcp_kappa_r2(a, b_for(a))
}
predcp_kappa_tail <- function(kappa, prob) {
  kappa_prior_of("predcp_kappa_tail", list(kappa = kappa, prob = prob), \(x) 1 - prob^sqrt(x / kappa))
}
predcp_kappa_log_cauchy <- function(loc = 0, scale = 1) {
  kappa_prior_of("predcp_kappa_log_cauchy", list(loc = loc, scale = scale), \(x) pcauchy(log(x), loc, scale))
}
predcp_kappa_exponential <- function(rate) {
  kappa_prior_of("predcp_kappa_exponential", list(rate = rate), \(x) pexp(x, rate))
}
predcp_kappa_gamma <- function(shape, rate) {
  kappa_prior_of("predcp_kappa_gamma", list(shape = shape, rate = rate), \(x) pgamma(x, shape, rate))
}
predcp_kappa_half_cauchy <- function(scale) {
  kappa_prior_of("predcp_kappa_half_cauchy", list(scale = scale), \(x) 2 * atan(x / scale) / pi)
}

# Return the library's name for the model's curve and its arguments, or else why it has none, as one text.
curve_of <- function(m) {
  family <- m$family
  link <- sub("^logit$", "logistic", family$link_name)
  if (length(m$predictors) > 1) {
    return(paste("there is a formula for", m$predictors[[2]]$dpars))
  }
  if (m$is_bounded) {
    return("the response has cens() or trunc()")
  }
  found <- if (nzchar(family$zeros)) {
    kind <- if (family$zeros == "zi") "zero_inflated" else "hurdle"
    switch(
      family$base,
      poisson = fisher(sprintf("predcp_%s_poisson_log_information(ETA, %s)", kind, family$zeros)),
      negbinomial = fisher(sprintf(
        "predcp_%s_neg_binomial_2_log_information(ETA, X, %s)",
        kind,
        family$zeros
      )),
      gamma = fisher("(1 - hu) * X"),
      gaussian = fisher("(1 - hu) / square(X)"),
      beta = fisher("(1 - zi) * predcp_beta_logit_information(ETA, X)")
    )
  } else if (m$has_cutpoints) {
    if (link != "cloglog") fisher(sprintf("predcp_ordered_%s_information(ETA, CUTPOINTS)", link))
  } else if (family$base == "categorical") {
    fisher("predcp_categorical_logit_information(ETA, rep_vector(0.5, ncat))")
  } else if (family$base == "binomial" && link != "logistic") {
    fisher(sprintf("predcp_bernoulli_%s_information(ETA)", link))
  } else {
    family$stan
  }
  found %||% "the Stan library has no information for this family and link"
}

# Kappa is a mean over rows. Where they have weights, these rows stand for them with equal weights.
equal_rows <- function(m, most = 1e4) {
  weights <- m$weights * m$trials
  count <- if (is_constant(weights)) {
    m$N
  } else if (all(weights == round(weights))) {
    min(sum(weights), most)
  } else {
    most
  }
  sorted <- order(m$predictors[[1]]$known, m[["se"]] %||% numeric(m$N))
  sorted[findInterval((seq_len(count) - 0.5) / count, cumsum(prop.table(weights[sorted]))) + 1]
}

# The information of one trial at a value of the predictor, with the other parameters as in the null fit.
information <- function(m, eta, dispersion = m$null$dispersion) {
  family <- m$family
  if (family$base == "categorical") {
    return((1 - sum(prop.table(exp(c(0, m$null$level)))^2)) / 2)
  }
  if (family$base %in% c("cumulative", "binomial")) {
    ends <- if (m$has_cutpoints) m$null$cutpoints - eta else eta
    return(sum(diff(c(0, m$link$density(ends), 0))^2 / pmax(diff(c(0, m$link$inverse(ends), 1)), 1e-300)))
  }
  if (!nzchar(family$zeros)) {
    return(family$w(eta, dispersion))
  }
  if (!isTRUE(family$counts)) {
    return(family$w(eta, dispersion) / 2)
  }
  w <- family$w(eta, dispersion) # A zero has the score -w.
  p <- do.call(paste0("d", family$law), c(0, family$given(exp(eta), dispersion)))
  if (family$zeros == "zi") (w - p * w^2 / (1 + p)) / 2 else (w / (1 - p) - p * w^2 / (1 - p)^2) / 2
}

# The total sd at some quantiles of a prior on kappa, in the model with only an intercept.
total_quantiles <- function(m, kappa_prior, uniform) {
  rows <- equal_rows(m)
  rows <- rows[ceiling((1:20 - 0.5) / 20 * length(rows))]
  rows <- cbind(m$predictors[[1]]$known + m$null$level[1], m$null$dispersion %||% 1)[rows, , drop = FALSE]
  if (nrow(unique(rows)) == 1) {
    rows <- rows[1, , drop = FALSE]
  }
  log_sds <- log(m$spread) + seq(-30, 30, 0.1)
  is_linear <- curve_of(m)[1] %in% c("predcp_fisher", "predcp_normal")
  kappa <- rowMeans(apply(rows, 1, function(row) {
    if (is_linear) {
      return(exp(2 * log_sds) * information(m, row[1], row[2]) / 2)
    }
    near <- pmax(log_sds, -8) # Below that the curve is its tangent, and rounding would swamp it.
    kl <- matrix(m$family$kl(row[1] + pmin(outer(exp(near), NODES), 600), row[1], row[2]), length(near))
    replace(kl, is.nan(kl), Inf) %*% WEIGHTS * exp(2 * (log_sds - near))
  }))
  below <- kappa_prior$cdf(kappa) /
    if (m$family$base == "binomial" && !is_linear) kappa_prior$cdf(max(kappa)) else 1
  exp(approx(cummax(below), log_sds, uniform, rule = 2, ties = min)$y)
}
