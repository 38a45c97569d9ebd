# Write the priors and the Stan code.
#
# The program gains its own parameters, and each sd or coefficient that is set becomes constant() of one of
# them. brms matches those by name, so a term that is added later has brms's prior, and never none.
#
# Each part of the prior is a list, which may have:
#   priors      the text of brms's prior, by variable
#   code        lines by block. Those in `start` and `end` are transformed parameters.
#   data, stem  values, which the code knows as stem_name
#   draws       values that follow the prior of each variable, for the table
#   caption     a line to go above the table

DRAWS <- 8000

# Return a sprintf that also writes the stem for each @.
filler <- function(stem) \(...) gsub("@", stem, sprintf(...), fixed = TRUE)

# A smooth has one prior for all its penalties, and for all the levels of its `by`. brms assigns the levels in
# order, so each finds its place by counting those that are still unset.
smooth_prior <- function(x, vector, at) {
  smooths <- unique(x$column)
  each <- nrow(x) / length(smooths)
  unset <- sprintf(" - %d * is_nan(%s_%d[1])", each, suffixed("sds", x$dpar[1]), utils::head(smooths, -1))
  first <- paste0(at[nrow(x) - each + 1], paste(unset, collapse = ""))
  sprintf("constant(segment(%s, %s, %d), broadcast = FALSE)", vector, first, each)
}

# The mean over rows of each class's predictor, without its offset and its effects.
mean_predictor <- function(p) {
  vapply(
    p$dpars,
    function(dpar) {
      centring <- if (p$is_centred) paste(" -", suffixed("means_X", dpar))
      means <- c(b = paste0(p$stem, "_means_b", centring), bs = paste0(p$stem, "_means_bs"))
      used <- intersect(names(means), p$columns$vector)
      parts <- c(
        if ("Intercept" %in% p$columns$vector) suffixed("Intercept", dpar),
        sprintf("dot_product(%s, %s)", means[used], suffixed(used, dpar))
      )
      if (length(parts)) paste(parts, collapse = " + ") else "0"
    },
    ""
  )
}

# Return the parts that set these variables of one predictor.
parts_of <- function(p, m, variables, whole, kappa_prior, concentration_of) {
  sds <- variables[variables$role == "sd", ]
  coefficients <- variables[variables$role %in% c("coefficient", "intercept"), ]
  set <- unique(coefficients$column)
  if (nrow(coefficients) != length(set) * length(p$dpars)) {
    refuse("keep and beliefs must name a categorical model's coefficient for all the classes. Name its term.")
  }
  if (nrow(coefficients) > 2000) {
    refuse('which = "all" can set 2,000 coefficients, not ', nrow(coefficients),
           ". Make a large factor a grouping.")
  }
  found <- if (whole) standardised(p, set)
  has_slopes <- length(found$term) > 0
  sizes <- setNames(sds$size, sds$name)
  if (has_slopes) {
    sizes[suffixed("coefficients_sd", if (p$is_main) "" else p$dpars)] <- 1
  }

  u <- if (has_slopes) p$wide * (1 + p$is_yes_or_no) else p$spread
  if (whole && !found$has_intercept) {
    u <- sqrt(u^2 + diff(range(0, p$level))^2)
  } # The terms must reach y from zero.
  budget <- if (length(sizes)) {
    curve <- if (p$is_main) curve_part(p, m, whole)
    total <- total_prior(m, curve, kappa_prior, u, has_slopes)
    budget_part(p, sds, sizes, concentration_of(names(sizes)), u, total, curve)
  }
  means <- split(p$means, p$columns$vector)
  shift <- if (any(found$S != 0)) shift_part(p, coefficients, found$S)
  list(
    list(stem = paste0(p$stem, "_means"), data = means[intersect(c("b", "bs"), names(means))]),
    check_part(p, sds, coefficients),
    shift,
    budget,
    if (nrow(coefficients)) coefficients_part(p, m, coefficients, found, budget$draws),
    if ("cutpoint" %in% variables$role) cutpoints_part(p, m$data$nthres, shift$mean)
  )
}

# The coefficients gain S kept at the end, since brms gives those that are kept their values last.
shift_part <- function(p, coefficients, S) {
  all <- p$variables[p$variables$role %in% c("coefficient", "intercept"), ]
  kept <- sprintf("[%s]'", toString(setdiff(all$stan, coefficients$stan)))
  means <- p$means - if (p$is_centred) colMeans(p$X) * (p$columns$vector == "b") else 0
  fill <- filler(p$stem)
  list(
    stem = p$stem,
    data = list(S = S, shifted_means = drop(means[coefficients$column] %*% S)),
    mean = fill(" + dot_product(@_shifted_means, %s)", kept),
    code = list(
      end = c(
        fill("vector[%d] @_shift = @_S * %s;", nrow(S), kept),
        fill("%s += @_shift[%d];", coefficients$stan, seq_len(nrow(S)))
      )
    )
  )
}

# Return the library's name for the model's curve, with its arguments and their data, if it has one.
curve_part <- function(p, m, whole) {
  curve <- curve_of(m)
  if (length(curve) == 1) {
    return(NULL)
  }
  rows <- equal_rows(m)
  data <- list()
  eta <- if (whole) number(m$null$level) else mean_predictor(p)
  if (m$family$base == "categorical") {
    eta <- sprintf("[0, %s]'", toString(eta))
  } else if (grepl("ETA", curve[2]) && any(p$known != 0)) {
    data$known <- if (is_constant(p$known)) p$known[1] else p$known[rows]
    eta <- paste("@_known +", eta)
  }
  x <- if (m$family$own %in% c("geometric", "exponential")) "1" else m$family[["noise"]]$name %||% ""
  if (!is.null(m[["se"]])) {
    data$se <- m$se[rows]
    x <- "sqrt(square(sigma) + square(@_se))"
  }
  if (whole) {
    data$cutpoints <- m$null$cutpoints
  }
  arguments <- sub("CUTPOINTS", if (whole) "@_cutpoints" else "Intercept", sub("\\bX\\b", x, curve[2]))
  list(name = curve[1], arguments = sub("ETA", eta, arguments, fixed = TRUE), data = data)
}

# Return Stan's density and draw of the total sd, and its quantiles. By default it is measured against u.
total_prior <- function(m, curve, kappa_prior, u, has_slopes) {
  uniform <- ppoints(DRAWS)
  if (!is.null(kappa_prior)) {
    method <- if (curve$name == "predcp_fisher") "information" else "kl"
    list(
      density = sprintf("%s_lpdf(@_total_sd | %s, %s)", curve$name, curve$arguments, kappa_prior$stan),
      draw = sprintf("%s_rng(%s, %s)", curve$name, curve$arguments, kappa_prior$stan),
      quantiles = total_quantiles(m, kappa_prior, uniform),
      text = sprintf("%s on the total kappa (%s)", kappa_prior$text, method),
      remark = ", described at the model with only an intercept"
    )
  } else if (has_slopes) {
    list(
      density = sprintf("predcp_total_lpdf(@_total_sd | %s)", number(u)),
      draw = sprintf("predcp_total_rng(%s)", number(u)),
      quantiles = u * sqrt((1 - uniform)^-0.5 - 1),
      text = sprintf("R2(a=1, b=2) against an sd of %.3g on the total sd", u)
    )
  } else {
    list(
      density = sprintf("student_t_lpdf(@_total_sd | 7, 0, %s) + log(2)", number(u)),
      draw = sprintf("abs(student_t_rng(7, 0, %s))", number(u)),
      quantiles = u * qt((1 + uniform) / 2, 7),
      text = sprintf("HalfStudentT(nu=7, sigma=%.3g) on the total sd", u)
    )
  }
}

# One prior for the total of some sds, and a Dirichlet for their shares. The coefficients' sd is the last.
budget_part <- function(p, sds, sizes, a, u, total, curve) {
  fill <- filler(p$stem)
  K <- length(sizes)
  priors <- setNames(fill("constant(@[%d])", seq_len(nrow(sds))), sds$name)
  for (at in split(seq_len(nrow(sds)), ifelse(sds$class == "sds", paste(sds$dpar, sds$coef), NA))) {
    priors[at] <- smooth_prior(sds[at, ], p$stem, at)
  }
  lattice <- (seq_len(DRAWS) * (sqrt(5) - 1) / 2) %% 1
  shares <- lapply(unique(a), \(x) if (K > 1) qbeta(lattice, x, sum(a) - x) else 1)[match(a, unique(a))]
  labels <- make.unique(gsub("[^A-Za-z0-9_]", "_", names(sizes), perl = TRUE), "_")
  kinds <- c("", "prior_")
  list(
    priors = priors,
    stem = p$stem,
    data = c(list(mean_v = sizes, a = a, unit = u / sqrt(sizes)), curve$data),
    draws = Map(\(v, share) total$quantiles * sqrt(share / v), sizes, shares),
    caption = paste0(p$stem, ": ", total$text, " of ", K, if (K > 1) " scales" else " scale", total$remark),
    code = list(
      parameters = fill("vector[%d] @_z;", K),
      start = c(
        fill("vector[%d] @ = predcp_sds(@_z, @_unit);", K),
        fill("real @_total_sd = predcp_total_sd(@, @_mean_v);")
      ),
      end = c(
        fill("real @_total_lprior = %s;", total$density),
        fill("lprior += @_total_lprior + predcp_shares_lpdf(@ | @_mean_v, @_a);")
      ),
      model = fill("target += predcp_sds_log_det(@_z, @_unit);"),
      genquant = c(
        fill("vector[%d] @_shares = square(@ / @_total_sd) .* @_mean_v;", K),
        fill("real share_%s = @_shares[%d];", labels, seq_len(K)),
        fill("vector[%d] @_concentration = @_a;", K),
        fill("real @_shares_lprior = dirichlet_lpdf(@_shares | @_a);"),
        fill("real @_prior_total_sd = %s;", total$draw),
        fill("vector[%d] @_prior_shares = dirichlet_rng(@_a);", K),
        if (length(curve)) {
          fill("real @_%skappa = %s_kappa(@_%stotal_sd, %s);", kinds, curve$name, kinds, curve$arguments)
        },
        if (length(curve)) fill("real @_r2 = inv(1 + 0.5 / @_kappa);")
      )
    )
  )
}

# Antithetic draws of terms that are multivariate t, with 3 degrees of freedom and a variance of 1.
heavy_tails <- function(pairs, term) {
  mixing <- sqrt(matrix(rchisq(pairs * max(term), 3), pairs))
  half <- matrix(rnorm(pairs * length(term)), pairs) / mixing[, term]
  rbind(half, -half)
}

# The coefficients are M e + A level. The sd of e is the last of the budget's, whose draws are `sds`.
coefficients_part <- function(p, m, coefficients, found, sds) {
  fill <- filler(p$stem)
  count <- nrow(coefficients)
  pairs <- if (count > 50) DRAWS / 4 else 4 * DRAWS
  draws <- matrix(0, 2 * pairs, count)
  data <- code <- list()
  if (length(found$term)) {
    K <- length(sds)
    data <- list(M = found$M, term = found$term, information = p$information * found$variances)
    sd <- fill("predcp_sds(@_z, @_unit)[%d]", K)
    multiplier <- fill("predcp_coefficients_multiplier(%s, @_information * (1 - prior_only))", sd)
    code <- list(
      parameters = fill("vector<multiplier=%s>[%d] @_e;", multiplier, length(found$term)),
      start = fill("real %s = @[%d];", names(sds)[K], K),
      model = fill("target += predcp_coefficients_lpdf(@_e | @_term, %s);", names(sds)[K])
    )
    draws <- tcrossprod(
      heavy_tails(pairs, found$term) * quantile(sds[[K]], ppoints(pairs), names = FALSE),
      found$M
    )
  }
  if (ncol(found$A)) {
    # The intercept has an sd of 1.5 spreads, and so a scale of that over sqrt(3).
    root <- 1.5 * p$wide * found$among
    data <- c(data, list(A = found$A, centre = p$level, scale = root / sqrt(3)))
    step <- number(signif(p$wide / 2, 2))
    code$parameters <- c(
      code$parameters,
      fill("vector<offset=@_centre, multiplier=%s>[%d] @_level;", step, ncol(root))
    )
    code$end <- fill("lprior += %s;", intercept_density(p, m))
    levels <- sweep(tcrossprod(heavy_tails(pairs, rep(1, ncol(root))), root), 2, p$level, `+`)
    draws <- draws + tcrossprod(levels, found$A)
  }
  products <- c(if (length(found$term)) "@_M * @_e", if (ncol(found$A)) "@_A * @_level")
  code$start <- c(code$start, fill("vector[%d] @_b = %s;", count, paste(products, collapse = " + ")))
  list(
    priors = setNames(fill("constant(@_b[%d])", seq_len(count)), coefficients$name),
    code = code,
    stem = p$stem,
    data = data,
    draws = setNames(asplit(draws, 2), coefficients$name)
  )
}

intercept_density <- function(p, m) {
  level <- mean_predictor(p)
  if (length(level) > 1) {
    return(sprintf("multi_student_t_cholesky_lpdf([%s]' | 3, @_centre, @_scale)", toString(level)))
  }
  if (p$is_main && m$family$base == "weibull" && "shape" %in% m$unfitted$prior$class) {
    # The prior is on the log of the scale, and brms's predictor is that of the mean.
    level <- sprintf("%s - lgamma(1 + 1 / shape) + %s", level, number(lgamma(1 + 1 / m$null$dispersion)))
  }
  sprintf("student_t_lpdf(%s | 3, @_centre[1], @_scale[1, 1])", level)
}

# They are sorted logistic draws, about the mean of the predictor. brms reads that before any `shift`.
cutpoints_part <- function(p, count, shift) {
  mean <- paste0(mean_predictor(p), shift)
  centre <- sum(p$shares * p$known)
  draws <- lapply(seq_len(count), \(k) qlogis(qbeta(ppoints(DRAWS), k, count + 1 - k), centre, p$spread))
  list(
    priors = c(
      Intercept = sprintf("logistic(%s + %s, %s)", number(centre), mean, number(p$spread))
    ),
    code = list(end = "lprior += lgamma(nthres + 1);  // The cutpoints are sorted draws."),
    draws = setNames(draws, sprintf("Intercept[%d]", seq_len(count)))
  )
}

# A power of the dispersion is a half-t.
noise_part <- function(m) {
  x <- m$family$noise
  scale <- m$spread / m$null$factor
  prior <- if (x$power == 1) "student_t(4, 0" else paste0("predcp_dispersion(", x$power)
  # The tail is heavy, and a chain that jumped far into it would stick at a mode made of rounding errors.
  limit <- "if (!prior_only && %s > 1e10) target += negative_infinity();  // No digits are left."
  list(
    priors = setNames(sprintf("%s, %s)", prior, number(scale)), x$name),
    code = list(model = if (isTRUE(m$family$counts)) sprintf(limit, x$name)),
    draws = setNames(list((scale * qt((1 + ppoints(DRAWS)) / 2, 4))^(1 / x$power)), x$name)
  )
}

# Without its prior, or under another formula, the code would describe variables that the model never reads.
check_part <- function(p, sds, coefficients) {
  theirs <- c(sds$stan, utils::head(coefficients$stan, 1))
  ours <- c(sprintf("%s[%d]", p$stem, seq_len(nrow(sds))), if (nrow(coefficients)) paste0(p$stem, "_b[1]"))
  differ <- paste(sprintf("abs(%s - %s) > 0", theirs, ours), collapse = " || ")
  advice <- "Pass brm both the prior and the stanvars that predcp_prior gave for this formula"
  list(code = list(end = if (length(theirs)) sprintf('if (%s) reject("%s");', differ, advice)))
}

stan_data <- function(x, name) {
  type <- if (is.matrix(x)) {
    "matrix[%s]"
  } else if (is.integer(x)) {
    "array[%s] int"
  } else {
    "vector[%s]"
  }
  x <- as.array(unname(x))
  brms::stanvar(x, name, paste0(sprintf(type, toString(dim(x))), " ", name, ";"), pll_args = character())
}

stanvars_of <- function(parts) {
  found <- brms::stanvar(scode = LIBRARY, block = "functions")
  for (part in parts) {
    for (name in names(part$data)) {
      found <- found + stan_data(part$data[[name]], paste0(part$stem, "_", name))
    }
  }
  for (key in c("parameters", "start", "end", "model", "genquant")) {
    lines <- unlist(lapply(parts, \(x) x$code[[key]]))
    if (length(lines)) {
      block <- if (key %in% c("start", "end")) "tparameters" else key
      position <- if (key == "end") "end" else "start"
      found <- found +
        brms::stanvar(scode = paste(lines, collapse = "\n  "), block = block, position = position)
    }
  }
  found
}
