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
