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
