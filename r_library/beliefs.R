# Turn a belief about how far a term moves a prediction into priors.

# Return how far an effect with a given sd moves the expected outcome of a typical row, in the units of y.
movement_of <- function(m, p) {
  y <- if (m$family$own == "lognormal") exp(m$y) else m$y - m$has_cutpoints
  proportional <- function(mean) \(sd) mean * sqrt(expm1(2 * min(sd, 15)^2) - 2 * expm1(min(sd, 15)^2 / 2))
  bounded <- function(h, mean, most = 1) {
    if (mean < 1e-12 || mean > most - 1e-12) {
      mean <- min(max(mean, 0.5 / sum(m$trials)), most - 0.5 / sum(m$trials))
    }
    eta <- root(\(x) h(x) - mean)
    \(sd) sqrt(sum(WEIGHTS * (h(eta + sd * NODES) - mean)^2))
  }
  if (m$family$base == "categorical") {
    return(NULL)
  }
  mean <- sum(p$shares * y / pmax(m$trials, 1))
  if (!p$is_main) {
    if (p$dpars %in% c("zi", "hu")) {
      return(bounded(plogis, sum(p$shares * m$is_zero)))
    }
    return(if (m$family$own == "gaussian") proportional(sqrt(sum(p$shares * (y - mean)^2))))
  }
  if (m$has_cutpoints) {
    return(bounded(\(eta) mean_class(m, eta), mean, length(m$null$cutpoints)))
  }
  if (!is.null(p$link$quantile)) {
    return(bounded(p$link$inverse, mean))
  }
  if (p$link_name == "log" || m$family$own == "lognormal") {
    proportional(if (mean > 0) mean else 0.5 / m$N)
  } else {
    identity
  }
}

# Return the mean and the sd of the log sd of each of a term's independent parts, whose variances add.
lognormal_through <- function(move, pair, parts, cannot) {
  if (pair[2] >= 0.999 * move(1e4) && move(2e4) < 1.001 * move(1e4)) {
    cannot(sprintf("no effect can move a typical row by %g: the limit is %.3g", pair[2], move(1e4)))
  }
  ends <- vapply(pair, \(end) root(\(x) move(exp(x)) / end - 1), 0)
  if (parts == 1) {
    return(c(mean(ends), diff(ends) / (2 * qnorm(0.95))))
  }
  z <- matrix(rnorm(1e5 * parts), ncol = parts)
  total <- function(sd) unname(quantile(log(rowSums(exp(2 * sd * z))) / 2, c(0.05, 0.95)))
  sd <- uniroot(\(x) diff(total(x)) - diff(ends), c(0, 2 + 4 * diff(ends)))$root
  c(mean(ends - total(sd)), sd)
}

# Return the variables that a belief is about, with their priors, and what goes in the table and the program.
believed <- function(m, variables, key, belief, index) {
  at <- whole_smooths(named_by(key, variables, "beliefs"), variables)
  if (any(variables$class[at] == "sds")) {
    at <- at[variables$class[at] == "sds"]
  }
  x <- variables[at, ]
  if (any(x$class == "")) {
    refuse('beliefs: "', key, '" has several parameters. Put it in keep, and give brm its priors.')
  }
  if (is.character(belief) && length(belief) == 1 && grepl("^\\s*\\w+\\s*\\(.*\\)\\s*$", belief)) {
    figures <- t(vapply(x$role %in% c("sd", "noise"), stated_quantiles, LEVELS, text = belief))
    on <- ifelse(x$role == "sd", "sd", "value")
    return(list(at = at, priors = belief, on = on, figures = figures, caption = belief))
  }
  if (
    !is.numeric(belief) || length(belief) != 2 || !is_number(belief[1], 0) || !is_number(belief[2], belief[1])
  ) {
    refuse('beliefs: "', key, '" needs two numbers with 0 < low < high, or a Stan distribution as text.')
  }
  logs <- log_sds_of(m, x, belief, function(why) {
    refuse('beliefs: cannot state the belief about "', key, '", because ', why,
           '. Pass a Stan distribution in place of the pair, such as "normal(0, 1)".')
  })
  figures <- exp(outer(logs$means, logs$sd * qnorm(LEVELS), `+`))
  caption <- sprintf("moves a prediction by %g to %g, with probability 0.9", belief[1], belief[2])
  c(list(at = at, on = "sd", figures = figures, caption = caption), lognormal_priors(x, logs, index))
}

# Return the means of the log sds of these variables, and the sd of each.
log_sds_of <- function(m, x, pair, cannot) {
  are_sds <- all(x$role == "sd")
  if (!are_sds && !all(x$role == "coefficient")) {
    cannot("it is neither a coefficient nor an sd of effects")
  }
  if (any(nzchar(x$obstacle))) {
    cannot(x$obstacle[nzchar(x$obstacle)][1])
  }
  p <- m$predictors[[x$predictor[1]]]
  move <- movement_of(m, p) %||% cannot("what it moves is not in the units of y")
  if (!are_sds) {
    moments <- moments_of(p$X, p$shares)
    has_level <- p$has_cutpoints || any(diag(moments$covariance) == 0 & moments$means != 0)
    x$size <- diag(if (has_level) moments$covariance else moments$about_zero)[x$column] * nrow(x)
  }
  if (any(x$size <= ROUNDING^2)) {
    cannot("a column of it has no variance")
  }
  found <- lognormal_through(move, pair, if (are_sds) nrow(x) else 1, cannot)
  list(means = found[1] - log(x$size) / 2, sd = found[2])
}

# The program gains one sd for a term's coefficients, or each sd of a smooth, which brms cannot name apart.
lognormal_priors <- function(x, logs, index) {
  if (x$role[1] == "sd" && (nrow(x) == 1 || x$class[1] == "sd")) {
    return(list(priors = sprintf("lognormal(%s, %s)", number(logs$means), number(logs$sd))))
  }
  fill <- filler(paste0("belief_", index))
  if (x$role[1] == "sd") {
    return(list(
      priors = smooth_prior(x, fill("@_sd"), seq_len(nrow(x))),
      data = list(log_sd = logs$means),
      stem = fill("@"),
      code = list(
        parameters = fill("vector<lower=0>[%d] @_sd;", nrow(x)),
        end = fill("lprior += lognormal_lpdf(@_sd | @_log_sd, %s);", number(logs$sd))
      )
    ))
  }
  centre <- mean(logs$means)
  list(
    priors = fill("constant(@_b[%d])", seq_len(nrow(x))),
    data = list(median = exp(logs$means)),
    stem = fill("@"),
    code = list(
      parameters = c(
        fill("real<offset=%s> @_log;", number(centre)),
        fill("vector<multiplier=@_median>[%d] @_b;", nrow(x))
      ),
      start = fill("real @_sd = exp(@_log);"),
      end = fill("lprior += lognormal_lpdf(@_sd | %s, %s);", number(centre), number(logs$sd)),
      model = fill("target += @_log + normal_lpdf(@_b | 0, @_sd / %s * @_median);", number(exp(centre)))
    )
  )
}

# The table has figures for the commonest of Stan's distributions.
stated_quantiles <- function(text, positive) {
  call <- tryCatch(str2lang(text), error = \(error) quote(unknown()))
  law <- c(
    normal = "norm",
    lognormal = "lnorm",
    gamma = "gamma",
    exponential = "exp",
    cauchy = "cauchy",
    beta = "beta",
    logistic = "logis",
    student_t = "student"
  )[as.character(call[[1]])[1]]
  if (is.na(law) || length(all.vars(call))) {
    return(NA * LEVELS)
  }
  at <- function(kind, x) do.call(paste0(kind, law), c(list(x), lapply(as.list(call)[-1], eval, baseenv())))
  below <- if (positive) at("p", 0) else 0
  at("q", below + (1 - below) * LEVELS)
}
qstudent <- function(p, ...) brms::qstudent_t(p, ...)
