# Generated from r_library/ by scripts/build_r_function.py. Edit those files, not this one.
#
# predcp: predictive complexity priors for brms. MIT licence. Keep predcp.stanfunctions beside this file.
#
#   source("predcp.R")
#   model <- bf(count ~ x + (1 + x | site), family = poisson())
#   budget <- predcp_prior(model, data, which = "all")
#   fit <- brm(model, data, prior = budget$prior, stanvars = budget$stanvars)
#
# It defines predcp_prior, which is at the end, and the predcp_kappa_ functions. The rest stays private.

local({

# ---------------------------------------------------------------- shared
# Small helpers and constants, and the text of the Stan library.

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x
refuse <- function(...) stop(..., call. = FALSE)
number <- function(x) sprintf("%.15g", x)
quoted <- function(x) toString(sprintf('"%s"', unique(x)))
prefixed <- function(dpar, x) paste0(dpar, ifelse(nzchar(dpar), "_", ""), x, recycle0 = TRUE)
suffixed <- function(x, dpar) paste0(x, ifelse(nzchar(dpar), "_", ""), dpar, recycle0 = TRUE)
squeezed <- function(x) gsub("[[:space:]]", "", x)
root <- function(increasing, near = c(-1, 1)) uniroot(increasing, near, extendInt = "upX", tol = 1e-13)$root
is_number <- function(x, above = -Inf, below = Inf) {
  is.numeric(x) && length(x) == 1 && is.finite(x) && x > above && x < below
}

LIBRARY <- local({
  sourced <- unlist(lapply(sys.frames(), \(frame) if (is.character(frame$ofile)) frame$ofile))
  paths <- file.path(c(dirname(utils::tail(c(".", sourced), 1)), "."), "predcp.stanfunctions")
  if (!any(file.exists(paths))) {
    refuse("There is no predcp.stanfunctions beside predcp.R. Copy it there.")
  }
  paste(readLines(paths[file.exists(paths)][1], encoding = "UTF-8"), collapse = "\n")
})
CONCENTRATION <- 0.35
ROUNDING <- 1e-13
LEVELS <- c(0.5, 0.05, 0.95)

# Points and weights for an expectation over a standard normal. They crowd towards zero.
NODES <- sinh(seq(-8, 8, length.out = 800)) * 12 / sinh(8)
WEIGHTS <- prop.table(dnorm(NODES) * cosh(seq(-8, 8, length.out = 800)))

# ---------------------------------------------------------------- families
# The links and the families that predcp_prior takes.

# `limit` is the largest spread of y that counts. A link with a `quantile` is that of a probability.
LINKS <- list(
  identity = list(inverse = identity, limit = Inf),
  log = list(inverse = exp, limit = 1),
  logit = list(inverse = plogis, quantile = qlogis, density = dlogis, limit = 1),
  probit = list(inverse = pnorm, quantile = qnorm, density = dnorm, limit = sqrt(3) / pi),
  cloglog = list(
    inverse = \(x) -expm1(-exp(x)),
    quantile = \(p) log(-log1p(-p)),
    density = \(x) exp(x - exp(x)),
    limit = sqrt(0.5)
  )
)

# A family may have:
#   noise        its dispersion x, of which factor(mean of y) * x^power acts as an sd on the link's scale
#   law, given   the name of its distribution in R, and the arguments at a mean, x and the trials
#   kl           the KL divergence of a row at eta from one at eta0, or else its information, w
#   stan         the library's name for its curve, and the arguments. ETA is the offset, and X is x.
noise <- function(name, power, factor = \(mean) 1) list(name = name, power = power, factor = factor)
fisher <- function(w) c("predcp_fisher", paste("1,", w))
gamma_kl <- function(move) expm1(move) - move
nbinom_kl <- function(eta, eta0, x) {
  exp(eta) * (eta - eta0) - (exp(eta) + x) * (log(exp(eta) + x) - log(exp(eta0) + x))
}
beta_shapes <- function(mu, x) list(shape1 = mu * x, shape2 = (1 - mu) * x)
dbetabinom <- function(y, n, shape1, shape2, log) lbeta(y + shape1, n - y + shape2) - lbeta(shape1, shape2)
dstudent <- function(y, ...) brms::dstudent_t(y, ...)
pstudent <- function(y, ...) brms::pstudent_t(y, ...)
NU <- 20 # The mean of brms's prior on a Student-t's degrees of freedom.

FAMILIES <- list(
  gaussian = list(
    links = "identity",
    noise = noise("sigma", 1),
    law = "norm",
    given = \(mu, x, n) list(mu, x),
    w = \(eta, x) 1 / x^2,
    stan = c("predcp_normal", "1, X"),
    is_exact = TRUE
  ),
  student = list(
    links = "identity",
    noise = noise("sigma", 1),
    law = "student",
    given = \(mu, x, n) list(NU, mu, x),
    w = \(eta, x) (NU + 1) / (NU + 3) / x^2,
    stan = fisher("predcp_student_t_information(nu, X)")
  ),
  poisson = list(
    links = "log",
    counts = TRUE,
    law = "pois",
    given = \(mu, x, n) list(mu),
    w = \(eta, x) exp(eta),
    kl = \(eta, eta0, x) exp(eta) * gamma_kl(eta0 - eta),
    stan = c("predcp_poisson_log", "1, ETA")
  ),
  negbinomial = list(
    links = "log",
    counts = TRUE,
    noise = noise("shape", -0.5),
    law = "nbinom",
    given = \(mu, x, n) list(size = x, mu = mu),
    w = \(eta, x) 1 / (exp(-eta) + 1 / x),
    kl = nbinom_kl,
    stan = c("predcp_neg_binomial_2_log", "1, ETA, X")
  ),
  gamma = list(
    links = "log",
    noise = noise("shape", -0.5),
    law = "gamma",
    given = \(mu, x, n) list(x, x / mu),
    w = \(eta, x) x,
    kl = \(eta, eta0, x) x * gamma_kl(eta - eta0),
    stan = c("predcp_gamma_log", "1, 0, X")
  ),
  weibull = list(
    links = "log",
    noise = noise("shape", -1, \(mean) pi / sqrt(6)),
    law = "weibull",
    given = \(mu, x, n) list(x, mu / gamma(1 + 1 / x)),
    w = \(eta, x) x^2,
    kl = \(eta, eta0, x) gamma_kl(x * (eta - eta0)),
    stan = c("predcp_gamma_log", "square(X), 0, 1")
  ),
  beta = list(
    links = "logit",
    noise = noise("phi", -0.5, \(mean) (mean * (1 - mean))^-0.5),
    law = "beta",
    given = \(mu, x, n) beta_shapes(mu, x),
    stan = fisher("predcp_beta_logit_information(ETA, X)"),
    w = \(eta, x) (x * dlogis(eta))^2 * (trigamma(x * plogis(eta)) + trigamma(x * plogis(-eta)))
  ),
  binomial = list(
    links = c("logit", "probit", "cloglog"),
    counts = TRUE,
    classes = TRUE,
    law = "binom",
    given = \(mu, x, n) list(n, mu),
    stan = c("predcp_bernoulli_logit", "1, ETA"),
    kl = \(eta, eta0, x) plogis(eta) * (eta - eta0) + plogis(-eta, log.p = TRUE) - plogis(-eta0, log.p = TRUE)
  ),
  beta_binomial = list(
    links = "logit",
    counts = TRUE,
    classes = TRUE,
    noise = noise("phi", -0.5, \(mean) 2),
    law = "betabinom",
    given = \(mu, x, n) c(list(n), beta_shapes(mu, x))
  ),
  cumulative = list(links = c("logit", "probit", "cloglog"), classes = TRUE),
  categorical = list(links = "logit", classes = TRUE)
)
# These are another family, at a dispersion of 1 or for log y.
SAME_AS <- c(
  lognormal = "gaussian",
  bernoulli = "binomial",
  geometric = "negbinomial",
  exponential = "gamma",
  multinomial = "categorical"
)

family_of <- function(family) {
  own <- sub("^(zero_inflated|hurdle)_", "", family$family)
  base <- if (own %in% names(SAME_AS)) SAME_AS[[own]] else own
  found <- FAMILIES[[base]]
  if (is.null(found) || (own != family$family && base == "cumulative")) {
    refuse("family: predcp_prior cannot take ", family$family, "(). It takes ",
           toString(sort(c(names(FAMILIES), names(SAME_AS)))), ", and their zero-inflated and hurdle forms.")
  }
  if (!family$link %in% found$links) {
    refuse("family: predcp_prior cannot take ", family$family, " with the ", family$link,
           " link. Pass link = ", paste0('"', found$links, '"', collapse = " or "), ".")
  }
  if ((family$threshold %||% "flexible") != "flexible") {
    refuse('family: predcp_prior cannot take threshold = "', family$threshold, '". Use "flexible".')
  }
  zeros <- c(zero_inflated = "zi", hurdle = "hu")[startsWith(family$family, c("zero_inflated", "hurdle"))]
  c(found, list(base = base, own = own, link_name = family$link, zeros = c(unname(zeros), "")[1]))
}

# ---------------------------------------------------------------- reading
# Read a model from what brms would pass to Stan. Below, `m` is a model and `p` is one of its predictors.

read_model <- function(unfitted) {
  terms <- brms::brmsterms(unfitted$formula)
  if (inherits(terms, "mvbrmsterms")) {
    refuse("formula: predcp_prior cannot take several responses (", toString(terms$responses),
           "). Fit each alone.")
  }
  family <- family_of(unfitted$family)
  data <- brms::standata(unfitted)
  takes <- c(
    "trials",
    "se",
    "weights",
    "cens",
    "trunc",
    if (is.null(data$ngrthres)) "thres",
    if (family$base == "poisson") "rate"
  )
  for (term in setdiff(names(terms$adforms), takes)) {
    refuse("formula: predcp_prior cannot take ", term,
           "() in this model. Leave it out, or set the priors by hand.")
  }
  by_row <- function(name, otherwise) rep_len(as.numeric(data[[name]] %||% otherwise), data$N)
  in_link <- if (family$own == "lognormal") \(x) log(pmax(x, 0)) else identity
  m <- list(
    family = family,
    link = LINKS[[family$link_name]],
    data = data,
    unfitted = unfitted,
    N = data$N,
    y = if (is.matrix(data$Y)) data$Y else in_link(as.numeric(data$Y)),
    weights = by_row("weights", 1),
    trials = by_row("trials", 1),
    censored = by_row("cens", 0),
    censored_to = in_link(by_row("rcens", 1)),
    lower = in_link(by_row("lb", -Inf)),
    upper = in_link(by_row("ub", Inf)),
    se = if ("se" %in% names(data)) by_row("se"),
    is_bounded = any(c("cens", "trunc") %in% names(terms$adforms)),
    has_cutpoints = family$base == "cumulative"
  )
  m$is_zero <- if (nzchar(family$zeros)) as.numeric(data$Y) == 0 else logical(m$N)

  # This is the dispersion, by row if se() gives it, unless the model estimates it.
  dispersion <- family[["noise"]]$name %||% ""
  fixed <- if (family$own %in% c("geometric", "exponential") || !nzchar(dispersion)) {
    1
  } else {
    terms$fdpars[[dispersion]]$value
  }
  if (is.numeric(fixed)) {
    m$dispersion <- if (is.null(m[["se"]])) fixed else sqrt(fixed^2 + m$se^2)
  }

  main <- grep("^mu", names(terms$dpars), value = TRUE)
  groups <- c(list(main), as.list(setdiff(names(terms$dpars), main)))
  m$predictors <- lapply(groups, \(dpars) read_predictor(m, terms$dpars[dpars]))
  m
}

# The classes of a categorical model are one predictor, with the same columns for each of its `dpars`.
read_predictor <- function(m, terms) {
  dpars <- sub("^mu$", "", names(terms))
  is_main <- startsWith(names(terms)[1], "mu")
  for (name in names(terms)[!vapply(terms, inherits, TRUE, "btl")]) {
    refuse("formula: predcp_prior cannot take the non-linear formula for ", name, ". Set its priors by hand.")
  }
  link <- if (is_main) m$family$link_name else terms[[1]]$family$link
  if (!is_main && !link %in% c("log", "logit")) {
    refuse("formula: predcp_prior cannot take a formula for ", dpars, " with the ", link,
           " link. Use log or logit.")
  }
  if (identical(attr(terms[[1]]$fe, "decomp"), "QR")) {
    refuse('formula: predcp_prior cannot take decomp = "QR". Leave it out.')
  }
  p <- list(
    dpars = dpars,
    is_main = is_main,
    link_name = link,
    link = LINKS[[link]],
    classes = length(dpars) + 1,
    stem = if (is_main) "budget" else paste0("budget_", dpars),
    shares = prop.table(trials <- m$weights * if (is_main) m$trials else 1),
    trials = sum(trials)
  )
  each <- lapply(seq_along(dpars), \(i) read_columns(m, terms[[i]], dpars[i]))
  p$known <- each[[1]]$known + if (is_main) log(as.numeric(m$data$denom %||% 1)) else 0
  if (!all(is.finite(p$known))) {
    refuse("data: an offset is not finite, as when an exposure is 0. Drop those rows.")
  }
  if (
    m$family$base == "categorical" && (any(p$known != 0) || !all(vapply(each, identical, TRUE, each[[1]])))
  ) {
    refuse("formula: a categorical model needs the same terms for each class, and no offset().")
  }
  p[c("X", "columns", "is_centred")] <- each[[1]][c("X", "columns", "is_centred")]
  p$means <- colSums(p$X * p$shares)
  p$has_cutpoints <- is_main && m$has_cutpoints

  # A predictor's moves are measured between each pair of classes. With two classes this is 1.
  p$contrasts <- (p$classes * diag(length(dpars)) - 1) / choose(p$classes, 2)
  p$variables <- do.call(
    rbind,
    lapply(seq_along(dpars), \(i) {
      rbind(
        coefficient_rows(p, dpars[i]),
        group_rows(m, p, dpars[i]),
        smooth_rows(m, p, dpars[i]),
        special_rows(p, terms[[i]], dpars[i])
      )
    })
  )
  p
}

# The columns of the fixed effects, and then the linear parts of the smooths.
read_columns <- function(m, terms, dpar) {
  of <- function(name) m$data[[suffixed(name, dpar)]]
  X <- of("X") %||% matrix(0, m$N, 0)
  fixed <- stats::terms(terms$fe)
  assign <- attr(X, "assign")
  if (is.null(assign)) {
    # brms has dropped the intercept's column.
    attr(fixed, "intercept") <- 1
    assign <- attr(stats::model.matrix(fixed, m$unfitted$data), "assign")[-1]
  }
  class <- rep("b", ncol(X))
  if (!m$has_cutpoints || nzchar(dpar)) {
    class[
      assign == 0 & any(m$unfitted$prior$class == "Intercept" & m$unfitted$prior$dpar == dpar)
    ] <- "Intercept"
  }
  columns <- data.frame(
    coef = as.character(colnames(X)),
    class = class,
    vector = class,
    term = c("Intercept", attr(fixed, "term.labels"))[assign + 1],
    number = assign
  )
  smooths <- smooths_of(m, dpar)
  for (i in seq_along(smooths)) {
    coef <- colnames(of("Xs"))[attr(of("Xs"), "smcols")[[i]]]
    if (length(coef)) {
      columns <- rbind(columns, data.frame(coef, class = "b", vector = "bs", term = smooths[i], number = -i))
    }
  }
  list(
    X = matrix(c(as.matrix(X), of("Xs")), m$N),
    columns = columns,
    known = rep_len(as.numeric(of("offsets") %||% 0), m$N),
    is_centred = grepl(paste0(" ", suffixed("means_X", dpar), ";"), m$unfitted$model, fixed = TRUE)
  )
}

# The term of each smooth. One with a factor in `by` is repeated for each level.
smooths_of <- function(m, dpar) {
  levels <- attr(m$data[[suffixed("Xs", dpar)]], "bylevels")
  written <- m$unfitted$prior$coef[m$unfitted$prior$class == "sds"]
  rep(written[match(squeezed(names(levels)), squeezed(written))], pmax(lengths(levels), 1))
}

# Each variable that has a prior is a row. `name` is brms's for it, and users may also say `term` or `short`.
#   role       "sd", "coefficient", "intercept", "cutpoint", "noise" or "other"
#   stan       what the program calls it
#   size       for an sd, the mean variance that it adds at 1
#   column     for a coefficient, its column; for the sd of a smooth, the smooth's number
#   obstacle   why it must be in `keep`
#   kept       why it keeps its prior
variable_rows <- function(
  name,
  role,
  class,
  dpar = "",
  term = name,
  short = name,
  coef = "",
  group = "",
  stan = "",
  size = NA,
  column = NA,
  obstacle = "",
  kept = ""
) {
  if (length(name)) {
    data.frame(
      name,
      role,
      class,
      dpar,
      term = squeezed(term),
      short,
      coef,
      group,
      stan,
      size,
      column,
      obstacle,
      kept
    )
  }
}

# In a categorical model a term's name stands for all the classes.
key_of <- function(p, dpar, x) if (p$is_main) x else prefixed(dpar, x)

coefficient_rows <- function(p, dpar) {
  x <- p$columns
  is_intercept <- x$class == "Intercept"
  place <- ave(seq_len(nrow(x)), x$vector, FUN = seq_along)
  rbind(
    variable_rows(
      ifelse(
        is_intercept,
        suffixed("Intercept", dpar),
        paste0(x$vector, "_", prefixed(dpar, x$coef), recycle0 = TRUE)
      ),
      ifelse(x$coef == "Intercept", "intercept", "coefficient"),
      x$class,
      dpar,
      key_of(p, dpar, x$term),
      key_of(p, dpar, x$coef),
      ifelse(is_intercept, "", x$coef),
      column = seq_len(nrow(x)),
      stan = paste0(suffixed(x$vector, dpar), ifelse(is_intercept, "", sprintf("[%d]", place)))
    ),
    if (p$has_cutpoints) variable_rows("Intercept", "cutpoint", "Intercept")
  )
}

group_rows <- function(m, p, dpar) {
  all <- m$unfitted$ranef
  do.call(
    rbind,
    lapply(which(all$dpar == dpar), function(i) {
      x <- all[i, ]
      of <- function(...) m$data[[paste(c(...)[nzchar(c(...))], collapse = "_")]]
      obstacle <- c(
        "its sd differs by the levels of `by`"[nzchar(x$by)],
        "its effects are not normal"[x$dist != "gaussian"],
        "its column is not known"[!x$type %in% c("", "mmc")],
        "its levels have weights"[!is.null(of("PW", x$id))],
        ""
      )[1]
      size <- NA
      kept <- ""
      name <- paste0("sd_", x$group, "__", prefixed(dpar, x$coef))
      if (!nzchar(obstacle)) {
        members <- if (x$gtype == "mm") seq_along(x$gcall[[1]]$groups) else ""
        z <- lapply(members, \(k) as.numeric(of("Z", x$id, dpar, x$cn, k)))
        weighted <- Map(\(k, z) z * as.numeric(of("W", x$id, k) %||% 1), members, z)
        level <- lapply(members, \(k) as.integer(of("J", x$id, k)))
        A <- if (!is.null(of("Lcov", x$id))) tcrossprod(of("Lcov", x$id))
        v <- 0
        for (k in seq_along(members)) {
          for (l in seq_along(members)) {
            alike <- if (is.null(A)) level[[k]] == level[[l]] else A[cbind(level[[k]], level[[l]])]
            v <- v + weighted[[k]] * weighted[[l]] * alike
          }
        }
        size <- p$contrasts[1] * sum(p$shares * v)
        if (x$coef != "Intercept" && is_constant(unlist(z))) {
          kept <- "its column has no variance"
        }
        if (!nzchar(kept)) warn_if_far_from_centred(name, x$coef, z[[1]])
      }
      term <- key_of(p, dpar, paste0(sub("^Intercept$", "1", x$coef), "|", x$group))
      variable_rows(
        name,
        "sd",
        "sd",
        dpar,
        term,
        coef = x$coef,
        group = x$group,
        size = size,
        stan = sprintf("sd_%d[%d]", x$id, x$cn),
        obstacle = obstacle,
        kept = kept
      )
    })
  )
}

is_constant <- function(x) diff(range(x)) <= ROUNDING * max(abs(x)) || max(abs(x)) <= ROUNDING

warn_if_far_from_centred <- function(name, column, x) {
  in_sds <- function(x) abs(mean(x)) / sqrt(mean((x - mean(x))^2))
  if (any(x != 0) && !is_constant(x[x != 0]) && (in_sds(x) > 3 || in_sds(x[x != 0]) > 10)) {
    warning(
      sprintf(
        paste(
          "'%s' scales slopes on the column '%s', which is far from centred.",
          "The slopes move the predictions mostly through its mean,",
          "so the prior holds them %.0f times tighter than it otherwise would. Centre the column."
        ),
        name,
        column,
        sqrt(1 + in_sds(x[x != 0])^2)
      ),
      call. = FALSE
    )
  }
}

smooth_rows <- function(m, p, dpar) {
  smooths <- smooths_of(m, dpar)
  levels <- attr(m$data[[suffixed("Xs", dpar)]], "bylevels")
  levels <- unlist(lapply(levels, \(x) if (length(x)) x else ""))
  do.call(
    rbind,
    lapply(seq_along(smooths), function(i) {
      penalties <- seq_len(m$data[[paste0(suffixed("nb", dpar), "_", i)]])
      sizes <- vapply(
        penalties,
        \(j) sum(p$shares * m$data[[paste(suffixed("Zs", dpar), i, j, sep = "_")]]^2),
        0
      )
      call <- str2lang(smooths[i])
      is_named <- nzchar(names(call) %||% character(length(call)))
      label <- paste(
        c(vapply(as.list(call)[!is_named], deparse1, ""), if (!is.null(call$by)) deparse1(call$by)),
        collapse = ""
      )
      label <- gsub("[^[:alnum:]_.]", "", paste0(label, levels[i]))
      variable_rows(
        paste0("sds_", prefixed(dpar, label), "_", penalties),
        "sd",
        "sds",
        dpar,
        key_of(p, dpar, smooths[i]),
        coef = smooths[i],
        size = p$contrasts[1] * sizes,
        column = i,
        stan = sprintf("%s_%d[%d]", suffixed("sds", dpar), i, penalties)
      )
    })
  )
}

special_rows <- function(p, terms, dpar) {
  labels <- unlist(lapply(terms[c("gp", "ac", "sp", "cs")], \(x) {
    if (!is.null(x)) attr(stats::terms(x), "term.labels")
  }))
  variable_rows(
    key_of(p, dpar, unname(labels)),
    "other",
    "",
    dpar,
    obstacle = "the variance that it adds is not a fixed multiple of one parameter"
  )
}

# Gather the variables of all the predictors, and the family's own parameters.
variables_of <- function(m) {
  found <- do.call(
    rbind,
    lapply(seq_along(m$predictors), function(i) {
      if (!is.null(m$predictors[[i]]$variables)) cbind(m$predictors[[i]]$variables, predictor = i)
    })
  )
  old <- as.data.frame(m$unfitted$prior)
  old$class[old$class == "L"] <- "cor"
  for (class in intersect(old$class, c("sigma", "shape", "phi", "nu", "zi", "hu", "cor"))) {
    is_noise <- identical(class, m$family[["noise"]]$name) && is.null(m[["se"]])
    rows <- variable_rows(class, if (is_noise) "noise" else "other", class)
    found <- rbind(found, cbind(rows, predictor = 0))
  }
  old <- old[nzchar(old$prior) & !nzchar(old$coef), ]
  found$old_prior <- old$prior[match(paste(found$class, found$dpar), paste(old$class, old$dpar))]
  found$old_prior[is.na(found$old_prior)] <- "(flat)"
  found$belief <- ""
  found
}

# brms has one prior for all the sds of a smooth, so to name one is to name them all.
whole_smooths <- function(at, variables) {
  is_smooth <- variables$class == "sds"
  sort(union(at, which(is_smooth & variables$term %in% variables$term[at][is_smooth[at]])))
}

named_by <- function(key, variables, argument) {
  at <- which(variables$term == squeezed(key) | variables$short == key | variables$name == key)
  if (!length(at)) {
    refuse(argument, ': "', key, '" is not in the model. Choose from ', quoted(variables$term), ".")
  }
  at
}

# ---------------------------------------------------------------- null_model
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

# ---------------------------------------------------------------- standardising
# Write a predictor's coefficients in terms of elements that share one sd.

moments_of <- function(X, shares) {
  means <- colSums(X * shares)
  centred <- sweep(X, 2, means)
  centred <- sweep(centred, 2, colSums(centred * shares))
  covariance <- crossprod(centred * sqrt(shares))
  varies <- diag(covariance) > ROUNDING^2 * means^2
  covariance <- covariance * outer(varies, varies)
  sizes <- ifelse(varies, sqrt(diag(covariance)), ifelse(means != 0, abs(means), 1))
  list(means = means, covariance = covariance, about_zero = covariance + outer(means, means), sizes = sizes)
}

standard <- function(X) {
  varies <- apply(X, 2, \(x) diff(range(x)) > ROUNDING * max(abs(x)))
  X <- sweep(X, 2, colMeans(X))
  sweep(X, 2, ifelse(varies, sqrt(colMeans(X^2)), Inf), `/`)
}

# For each column that is a product of two others, whatever their origins and units, list those below it.
# They are found from the numbers, so that I(x^2) and a product made by hand count as x:z does.
products_in <- function(X, term) {
  below <- vector("list", ncol(X))
  if (ncol(X) < 2 || ncol(X) > 200) {
    return(below)
  }
  Z <- standard(X)
  rare <- unlist(lapply(seq_len(ncol(X)), \(j) utils::head(which(X[, j] != 0), 10)))
  some <- standard(X[unique(c(sample.int(nrow(X), min(nrow(X), 1000)), rare)), , drop = FALSE])
  sketch <- standard(matrix(rnorm(8 * nrow(some)), ncol = 8))
  columns <- crossprod(sketch, some)
  suspects <- NULL
  for (a in seq_len(ncol(X))) {
    products <- crossprod(sketch * some[, a], some)
    for (b in a:ncol(X)) {
      left <- .lm.fit(cbind(columns[, c(a, b)], products[, b]), columns, 1e-9)$residuals
      j <- setdiff(which(colSums(left^2) < 1e-12 * colSums(columns^2)), c(a, b))
      if (length(j)) suspects <- rbind(suspects, cbind(j, a, b))
    }
  }
  for (i in if (length(suspects)) order(-suspects[, 1], -suspects[, 2], -suspects[, 3])) {
    j <- suspects[i, 1]
    pair <- suspects[i, 2:3]
    lower <- unique(c(pair, unlist(below[pair])))
    if (term[j] %in% term[lower]) {
      next
    }
    span <- standard(cbind(Z[, pair], Z[, pair[1]] * Z[, pair[2]]))
    left <- vapply(2:3, \(k) sqrt(mean(.lm.fit(span[, 1:k], Z[, j], 1e-9)$residuals^2)), 0)
    if (left[2] < 1e-7 * left[1] && left[1] > 1e-9) {
      above <- c(j, which(vapply(below, \(x) j %in% x, TRUE)))
      below[above] <- lapply(below[above], union, lower)
    }
  }
  below
}

# Return, as columns, a term's directions that together add a variance of 1 beyond its `lower` columns, and
# those that add none. A factor is measured as if its levels were equally common.
directions_of <- function(X, moments, own, lower = NULL, is_centred = TRUE, classes = 2) {
  gram <- if (is_centred) moments$covariance else moments$about_zero
  sd <- moments$sizes
  is_used <- diag(moments$about_zero)[own] > 0
  if (any(is_used)) {
    sd[own[!is_used]] <- median(sd[own[is_used]])
  }
  gram <- gram / outer(sd, sd)
  B <- matrix(0, ncol(X), length(own))
  B[cbind(own, seq_along(own))] <- 1
  if (length(lower)) {
    among <- eigen(gram[lower, lower, drop = FALSE], symmetric = TRUE)
    vectors <- among$vectors[, is_seen <- among$values > 1e-11 * among$values[1], drop = FALSE]
    B[lower, ] <- -vectors %*% (crossprod(vectors, gram[lower, own, drop = FALSE]) / among$values[is_seen])
  }
  used <- c(lower, own)
  V <- crossprod(B[used, , drop = FALSE], gram[used, used, drop = FALSE] %*% B[used, , drop = FALSE])
  if (!length(lower) && is_centred) {
    key <- Reduce(`+`, lapply(own, \(j) X[, j] * exp(sin(j)) / sd[j]))
    levels <- X[!duplicated(key), own, drop = FALSE]
    if (nrow(levels) <= (classes - 1) * length(own) + 1) {
      V <- moments_of(levels, rep(1 / nrow(levels), nrow(levels)))$covariance / outer(sd[own], sd[own])
    }
  }
  found <- eigen(V, symmetric = TRUE)
  is_seen <- found$values > 1e-11 * max(found$values, 1e-3)
  values <- ifelse(is_seen, found$values, if (any(is_seen)) median(found$values[is_seen]) else 1)
  all <- sweep(B %*% found$vectors / sd, 2, sqrt(values * max(sum(is_seen), 1)), `/`)
  list(seen = all[, is_seen, drop = FALSE], unseen = all[, !is_seen, drop = FALSE])
}

# Find the smallest term that can add 1 to every row, and the coefficients with which it does.
intercept_in <- function(X, moments, term) {
  for (t in unique(term[order(ave(term, term, FUN = length))])) {
    unseen <- directions_of(X, moments, which(term == t))$unseen
    means <- drop(moments$means %*% unseen)
    if (length(means) && sqrt(sum(means^2)) > 1e-6 * sqrt(max(colSums((moments$sizes * unseen)^2)))) {
      return(list(term = t, direction = drop(unseen %*% means) / sum(means^2)))
    }
  }
}

# Return the matrix that takes the other coefficients to the centres of those at `set`: minus the regression
# of their columns on these (Hahn et al. 2018). It leaves out the terms that interact with them.
centres_of <- function(p, set, M, element_term, has_intercept) {
  kept <- setdiff(seq_len(ncol(p$X)), set)
  if (!length(kept) || !ncol(M)) {
    return(matrix(0, length(set), length(kept)))
  }
  gram <- moments_of(p$X, p$shares)[[if (has_intercept) "covariance" else "about_zero"]] / (p$classes - 1)
  below <- if (p$classes == 2) products_in(p$X, seq_len(ncol(p$X)))
  interactions <- p$columns$number[vapply(below, \(x) any(x %in% kept), TRUE)]
  M <- M * rep(!element_term %in% interactions, each = nrow(M))
  precision <- crossprod(M, gram[set, set] %*% M) + diag(0.25 / p$trials, ncol(M))
  -M %*% solve(precision, crossprod(M, gram[set, kept, drop = FALSE]))
}

# Write the coefficients at `set` as M e + A level + S kept. If the elements of e have variance 1, each of the
# T terms adds 1 / T to the predictor's. `level` is the predictor at the means of the columns.
standardised <- function(p, set) {
  spans_a_constant <- function(at) {
    X <- p$X[, at, drop = FALSE]
    if (length(at)) intercept_in(X, moments_of(X, p$shares), p$columns$number[at])
  }
  intercept <- if (!p$has_cutpoints) spans_a_constant(set)
  has_intercept <- p$has_cutpoints ||
    length(intercept) ||
    length(spans_a_constant(setdiff(seq_len(ncol(p$X)), set)))
  X <- p$X[, set, drop = FALSE]
  moments <- moments_of(X, p$shares)
  term <- p$columns$number[set]
  below <- if (p$classes == 2) products_in(X, term)
  M <- matrix(0, length(set), 0)
  element_term <- integer()
  count <- 0
  for (t in unique(term)) {
    lower <- which(term %in% term[unlist(below[term == t])] & term != t)
    found <- directions_of(X, moments, which(term == t), lower, has_intercept, p$classes)
    if (identical(t, intercept$term)) {
      along <- crossprod(moments$sizes * found$unseen, moments$sizes * intercept$direction)
      found$unseen <- found$unseen %*% qr.Q(qr(along), complete = TRUE)[, -1, drop = FALSE]
    }
    M <- cbind(M, found$seen, found$unseen)
    element_term <- c(element_term, rep(t, ncol(M) - length(element_term)))
    count <- count + (ncol(found$seen) > 0)
  }
  M <- M / sqrt(max(count, 1))
  A <- matrix(intercept$direction %||% numeric(), length(set), length(intercept$term))
  if (ncol(A)) {
    M <- M - A %*% (moments$means %*% M)
  }
  variances <- colSums(M * (if (has_intercept) moments$covariance else moments$about_zero) %*% M)
  M[p$columns$class[set] == "Intercept", ] <- 0 # brms centres the columns itself.

  # Each class of a categorical model has these columns, and a term spans them all.
  each <- p$classes - 1
  among <- t(chol(solve(p$contrasts)))
  list(
    M = kronecker(among / sqrt(each), M),
    A = kronecker(diag(each), A),
    S = kronecker(diag(each), centres_of(p, set, M, element_term, has_intercept)),
    among = among,
    has_intercept = has_intercept,
    term = rep(match(element_term, unique(element_term)), each),
    variances = rep(pmax(variances, 0) / each, each)
  )
}

# Name the columns of the terms that have no variance, other than the intercept's.
flat_columns <- function(p) {
  is_flat <- vapply(seq_len(ncol(p$X)), \(j) is_constant(p$X[, j]), TRUE)
  is_level <- is_flat & abs(p$means) > ROUNDING
  if (!p$has_cutpoints && any(is_level)) {
    is_flat[which(is_level)[which.min(abs(p$means[is_level] - 1))]] <- FALSE
  }
  which(as.logical(ave(is_flat, p$columns$number, FUN = all)))
}

# ---------------------------------------------------------------- beliefs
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

# ---------------------------------------------------------------- kappa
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

# ---------------------------------------------------------------- writing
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

# ---------------------------------------------------------------- call
# The function that users call, and its table.

# Mark what keeps its prior, and refuse what can be neither set nor left unasked.
with_kept <- function(variables, m, whole, keep) {
  for (i in if (whole) seq_along(m$predictors)) {
    p <- m$predictors[[i]]
    is_own <- variables$predictor == i & variables$role %in% c("coefficient", "intercept")
    variables$kept[is_own & variables$column %in% flat_columns(p)] <- "its column has no variance"
    if (is.null(p$level)) {
      variables$kept[is_own & variables$role == "intercept"] <- "no typical value is known for it"
    }
  }
  asked <- whole_smooths(as.integer(unlist(lapply(keep, named_by, variables, "keep"))), variables)
  is_open <- !seq_len(nrow(variables)) %in% asked & !nzchar(variables$belief)
  for (i in asked[nzchar(variables$belief[asked])]) {
    refuse('keep and beliefs both name "', variables$name[i], '". Leave it out of one.')
  }
  for (i in which(is_open & nzchar(variables$obstacle))) {
    refuse('formula: predcp_prior cannot set the prior of "', variables$term[i], '", because ',
           variables$obstacle[i],
           ". To leave it brms's prior, add ", encodeString(variables$term[i], quote = '"'), " to keep.")
  }
  for (i in which(is_open & grepl("variance", variables$kept))) {
    warning("'", variables$name[i], "' keeps its prior, because ", variables$kept[i], ".", call. = FALSE)
  }
  variables$kept[!is_open] <- ""
  if (whole) {
    variables$kept[
      is_open & variables$role == "other"
    ] <- "it is not a term of a predictor, nor the noise alone"
  }
  variables$kept[asked] <- "it is in keep"
  variables$is_set <- is_open & !nzchar(variables$kept) & (variables$role == "sd" | whole)
  variables
}

# Return a function from the labels of a budget's components to their concentrations.
concentrations_of <- function(shares, variables) {
  shares <- shares %||% CONCENTRATION
  is_named <- !is.null(names(shares)) && all(nzchar(names(shares))) && !anyDuplicated(names(shares))
  if (
    !length(shares) || !all(vapply(shares, is_number, TRUE, above = 0)) || !(is_named || length(shares) == 1)
  ) {
    refuse('shares must be one positive number, or several with different names, such as c("1|site" = 3).')
  }
  if (!is_named) {
    return(\(labels) rep(as.numeric(shares), length(labels)))
  }
  sds <- variables[variables$role == "sd" & variables$is_set, ]
  slopes <- variables$dpar[variables$role == "coefficient" & variables$is_set]
  slopes <- unique(suffixed("coefficients_sd", sub("^mu.*", "", slopes)))
  given <- numeric()
  for (key in names(shares)) {
    named <- c(sds$name[sds$term == squeezed(key) | sds$name == key], intersect(key, slopes))
    if (!length(named)) {
      refuse('shares: "', key, '" is not in the budget. Choose from ', quoted(c(sds$term, slopes)), ".")
    }
    given[named] <- shares[[key]]
  }
  \(labels) unname(ifelse(labels %in% names(given), given[labels], CONCENTRATION))
}

table_rows <- function(names, on, old_prior, figures) {
  figures <- matrix(figures, length(names), dimnames = list(names, c("median", "5%", "95%")))
  data.frame(on, old_prior, figures, check.names = FALSE)
}

# A variable that brms does not have is the coefficients' sd.
described <- function(draws, variables) {
  if (!length(draws)) {
    return(NULL)
  }
  at <- match(sub("^Intercept\\[\\d+\\]$", "Intercept", names(draws)), variables$name)
  figures <- t(vapply(draws, quantile, LEVELS, LEVELS))
  on <- ifelse(is.na(at), "sd", variables$role[at])
  rows <- table_rows(names(draws), on, ifelse(is.na(at), "", variables$old_prior[at]), figures)
  rows[order(match(on, c("intercept", "cutpoint", "coefficient", "sd", "noise"))), ]
}

show <- function(table, captions) {
  table[3:5] <- lapply(table[3:5], \(x) sprintf("%g", signif(x, 2)))
  shown <- utils::capture.output(print(utils::head(table, 80), width = 200))
  message(paste(
    c(captions, shown, if (nrow(table) > 80) sprintf("and %d more rows", nrow(table) - 80)),
    collapse = "\n"
  ))
}

# Return list(prior, stanvars) for brm, with the table of the new priors as its attribute "summary".
#
#   formula, data, family, data2, knots, drop_unused_levels   as for brm, which must be given the same
#   which        "scales" for the sds of groups and smooths, or "all" for every prior of the regression
#   keep         the terms or variables that are to keep brms's priors, or to get your own
#   kappa_prior  a prior on kappa from a predcp_kappa_ function, in place of the default for the total
#   shares       the Dirichlet's concentrations: one number, or numbers by name
#   beliefs      a list by name, of c(low, high) in the units of y, or of a Stan distribution as text
predcp_prior <- function(
  formula,
  data,
  family = stats::gaussian(),
  which = "scales",
  keep = NULL,
  kappa_prior = NULL,
  shares = NULL,
  beliefs = NULL,
  data2 = NULL,
  knots = NULL,
  drop_unused_levels = TRUE
) {
  if (!identical(which, "scales") && !identical(which, "all")) {
    refuse('which must be "scales" or "all".')
  }
  if (!is.null(keep) && (!is.character(keep) || anyNA(keep))) {
    refuse('keep must be names, such as c("treatment", "1|site").')
  }
  if (!is.null(kappa_prior) && !inherits(kappa_prior, "predcp_kappa_prior")) {
    refuse("kappa_prior must come from a function such as predcp_kappa_r2(1, 2), and not be text.")
  }
  if (length(beliefs) && (!is.list(beliefs) || is.null(names(beliefs)) || !all(nzchar(names(beliefs))))) {
    refuse('beliefs must be a list with names, such as list("1|site" = c(20, 60)).')
  }
  unfitted <- brms::brm(
    formula,
    data,
    family,
    data2 = data2,
    knots = knots,
    drop_unused_levels = drop_unused_levels,
    empty = TRUE
  )
  # The user's random numbers are left as they were, and do not affect the result.
  withr::with_seed(
    1,
    priors_for(read_model(unfitted), which == "all", keep, kappa_prior, shares, beliefs),
    "Mersenne-Twister",
    "Inversion",
    "Rejection"
  )
}

priors_for <- function(m, whole, keep, kappa_prior, shares, beliefs) {
  if (!is.null(kappa_prior) && length(curve_of(m)) == 1) {
    refuse("kappa_prior cannot be used, because ", curve_of(m), ". Leave it out, for the default.")
  }
  m$spread <- spread_of(m)
  m$null <- null_fit(m)
  m$predictors <- lapply(m$predictors, with_reference, m)
  variables <- variables_of(m)
  variables$prior <- ""
  parts <- list()
  table <- captions <- NULL

  for (i in seq_along(beliefs)) {
    found <- believed(m, variables, names(beliefs)[i], beliefs[[i]], i)
    x <- variables[found$at, ]
    if (any(nzchar(x$belief))) {
      refuse('beliefs names "', x$name[nzchar(x$belief)][1], '" twice. Leave out one.')
    }
    variables$belief[found$at] <- found$caption
    variables$prior[found$at] <- found$priors
    captions <- c(captions, paste0(names(beliefs)[i], ": ", found$caption))
    table <- rbind(table, table_rows(x$name, found$on, x$old_prior, found$figures))
    parts <- c(parts, list(found))
  }
  variables <- with_kept(variables, m, whole, keep)
  concentration_of <- concentrations_of(shares, variables)

  set <- variables[variables$is_set, ]
  automatic <- do.call(
    c,
    lapply(seq_along(m$predictors), function(i) {
      parts_of(m$predictors[[i]], m, set[set$predictor == i, ], whole, kappa_prior, concentration_of)
    })
  )
  if ("noise" %in% set$role) {
    automatic <- c(automatic, list(noise_part(m)))
  }
  priors <- unlist(lapply(automatic, `[[`, "priors"))
  variables$prior[match(names(priors), variables$name)] <- priors
  table <- rbind(table, described(do.call(c, lapply(automatic, `[[`, "draws")), set))
  captions <- c(captions, unlist(lapply(automatic, `[[`, "caption")))
  parts <- c(parts, automatic)

  if (is.null(table)) {
    warning(
      "The priors are unchanged, since there is no sd to set.",
      if (!whole) ' To set those of the intercept, the coefficients and the noise, pass which = "all".',
      call. = FALSE
    )
    return(list(prior = brms::empty_prior(), stanvars = NULL))
  }
  kept <- variables[nzchar(variables$kept), ]
  remarks <- ifelse(kept$old_prior == "(flat)" & nzchar(kept$class), ", which in brms is flat", "")
  show(table, c(captions, sprintf("'%s' keeps its prior%s, because %s.", kept$name, remarks, kept$kept)))
  rows <- unique(variables[nzchar(variables$prior), c("prior", "class", "coef", "group", "dpar")])
  structure(list(prior = do.call(brms::set_prior, rows), stanvars = stanvars_of(parts)), summary = table)
}

list2env(mget(ls(pattern = "^predcp_")), parent.env(environment()))
invisible()

})
