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
