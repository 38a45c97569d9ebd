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
