# Find what y shows under a model with only an intercept: its spread, its level and its dispersion.

# Wild values are drawn in: those further beyond the range of the others than that range is wide.
mean_and_sd <- function(x, weights) {
  distinct <- sort(unique(x))
  if (length(distinct) >= 5) {
    k <- round(sqrt(length(distinct)) / 2)
    ends <- distinct[c(1 + k, length(distinct) - k)]
    x <- pmin(pmax(x, 2 * ends[1] - ends[2]), 2 * ends[2] - ends[1])
  }
  mean <- weighted.mean(x, weights)
  sd <- sqrt(weighted.mean((x - mean)^2, weights))
  c(mean = mean, sd = sd * (sd > 1e-14 * abs(mean)))
}

spread_of <- function(m) {
  link <- m$family$link_name
  if (isTRUE(m$family$classes) || (link == "log" && mean(m$censored != 0) > 0.1)) {
    return(m$link$limit)
  }
  known <- m$predictors[[1]]$known
  used <- is.finite(m$y) & is.finite(known) & m$weights > 0 & (isTRUE(m$family$counts) | !m$is_zero)
  if (link == "log" && any(used)) {
    used[which(used & m$y == max(m$y[used]))[-1]] <- FALSE
  }
  y <- m$y[used]
  known <- known[used]
  weights <- pmin(m$weights[used], sum(m$weights[used]) - max(m$weights[used], 0))
  sd_of <- function(x) mean_and_sd(x, weights)[["sd"]]
  sd <- if (length(y) < 2) {
    0
  } else {
    switch(
      link,
      log = with(as.list(mean_and_sd(y * exp(min(known) - known), weights)), if (mean > 0) sd / mean else 0),
      logit = sd_of(qlogis(y) - known),
      identity = min(sd_of(y - known), if (sd_of(y) > 0) sd_of(y))
    )
  }
  if (!is.null(m$dispersion) && m$family$base != "student" && sd > 0) {
    # A few rows may agree by chance, so a known noise counts too, as far as a confidence limit allows.
    w <- m$family$w(known + matching(link, y, known), rep_len(m$dispersion, m$N)[used])
    noise <- sort(w^-0.5)[(length(y) + 1) %/% 2]
    sd <- min(max(noise, sd), sd * sqrt(length(y) / qchisq(0.1, length(y) - 1)))
  }
  if (sd == 0 && link == "identity") {
    refuse("data: the response does not vary, and the priors are scaled by its spread. ",
           "Pass real or plausible values.")
  }
  if (sd > 0) min(sd, m$link$limit) else m$link$limit
}

# The intercept at which the mean of y is matched. Half a count keeps it finite.
matching <- function(link, y, known, trials = 1) {
  if (link == "identity") {
    return(mean(y - known))
  }
  if (link == "log") {
    return(log(if (sum(y) > 0) sum(y) else 0.5) - max(known) - log(sum(exp(known - max(known)))))
  }
  trials <- rep_len(trials, length(y))
  root(\(a) sum(trials * LINKS[[link]]$inverse(a + known)) - min(max(sum(y), 0.5), sum(trials) - 0.5))
}

class_counts <- function(m, weights = 1) {
  if (is.matrix(m$y)) {
    return(colSums(m$y * weights))
  }
  vapply(seq_len(m$data$ncat %||% (m$data$nthres + 1)), \(k) sum(weights * (m$y == k)), 0)
}

# The expected class, from 0, at each value of the predictor.
mean_class <- function(m, eta) rowSums(1 - m$link$inverse(outer(-eta, m$null$cutpoints, `+`)))

# Return the dispersion at which the noise is all of y's spread, the intercept, and any cutpoints.
null_fit <- function(m) {
  family <- m$family
  known <- m$predictors[[1]]$known
  null <- list(dispersion = m$dispersion)
  if (!is.null(family[["noise"]])) {
    null$factor <- family$noise$factor(mean(m$y))
    null$dispersion <- m$dispersion %||% (m$spread / null$factor)^(1 / family$noise$power)
  }
  if (family$base == "categorical") {
    counts <- pmax(class_counts(m, m$weights), 0.5)
    return(list(level = log(counts[-1] / counts[1])))
  }
  if (m$has_cutpoints) {
    counts <- class_counts(m) + 0.5
    m$null$cutpoints <- null$cutpoints <- m$link$quantile(utils::head(cumsum(counts), -1) / sum(counts))
    seen <- min(max(sum(m$y - 1), 0.5), m$N * length(null$cutpoints) - 0.5)
    null$level <- root(\(a) sum(mean_class(m, known + a)) - seen)
    return(null)
  }
  used <- is.finite(m$y) & (isTRUE(family$counts) | !m$is_zero)
  fine <- if (family$base == "beta") 1e9 else 1 # A proportion has no half counts.
  null$level <- matching(family$link_name, fine * m$y[used], known[used], fine * m$trials[used])
  if (m$is_bounded || nzchar(family$zeros) || !is.null(m$data[["weights"]])) {
    total <- function(a) {
      sum((m$weights * log_likelihood(m, known + a, null$dispersion))[used & m$weights > 0])
    }
    unit <- if (family$link_name == "identity") m$spread else 1
    slope <- function(shift) {
      total(null$level + unit * (shift - 1e-4)) - total(null$level + unit * (shift + 1e-4))
    }
    far <- Find(\(x) isTRUE(slope(-x) < 0 && slope(x) > 0), 2^(-2:4)) # There may be no maximum.
    if (!is.null(far)) null$level <- null$level + unit * root(slope, c(-far, far))
  }
  null
}

# By row, up to a constant. The probability of an extra zero is taken as a half.
log_likelihood <- function(m, eta, dispersion, y = m$y) {
  family <- m$family
  given <- family$given(m$link$inverse(eta), dispersion, m$trials)
  law <- function(kind, y, ...) do.call(paste0(kind, family$law), c(list(y), given, list(...)))
  log_between <- function(low, high) {
    below <- function(y, lower) law("p", y, lower.tail = lower, log.p = TRUE)
    ifelse(
      below(low, TRUE) < log(0.5),
      below(high, TRUE) + log(-expm1(below(low, TRUE) - below(high, TRUE))),
      below(low, FALSE) + log(-expm1(below(high, FALSE) - below(low, FALSE)))
    )
  }
  found <- law("d", y, log = TRUE)
  if (isTRUE(family$counts) && nzchar(family$zeros)) {
    at_zero <- law("d", 0 * y, log = TRUE)
    found <- if (family$zeros == "zi") {
      ifelse(y == 0, log1p(exp(at_zero)), found)
    } else {
      ifelse(y == 0, 0, found - log(-expm1(at_zero)))
    }
  }
  if (any(m$censored != 0)) {
    high <- ifelse(m$censored < 0, y, ifelse(m$censored == 2, m$censored_to, Inf))
    beyond <- log_between(ifelse(m$censored < 0, -Inf, y), high)
    found <- ifelse(m$censored != 0, beyond, found)
  }
  if (m$is_bounded) found - log_between(m$lower - isTRUE(family$counts), m$upper) else found
}

# Add the predictor's spread, the mean that all but its offset should have, and a row's rough information.
with_reference <- function(p, m) {
  is_dispersion <- identical(p$dpars, m$family[["noise"]]$name)
  p$spread <- if (p$is_main) m$spread else 1
  p$wide <- if (is_dispersion && m$family$link_name == "identity") 0.4 else p$spread
  mean_known <- sum(p$shares * p$known)
  p$level <- if (p$has_cutpoints) {
    0
  } else if (p$is_main) {
    m$null$level
  } else if (is_dispersion) {
    log(m$spread * qt(0.75, 4) / m$null$factor) / m$family$noise$power - mean_known
  } else if (p$dpars == "hu") {
    matching("logit", m$is_zero, p$known)
  }
  p$is_yes_or_no <- !is.null(p$link$quantile) && !(p$is_main && m$family$base == "beta")
  w <- if (p$is_main && m$family$base == "binomial") {
    information(m, m$null$level + mean_known)
  } else if (p$is_main && !p$is_yes_or_no) {
    min(m$family$w(m$null$level + mean_known, m$null$dispersion))
  } else {
    if (p$is_yes_or_no) 0.25 / p$spread^2 else 1
  }
  p$information <- w * p$trials
  p
}
