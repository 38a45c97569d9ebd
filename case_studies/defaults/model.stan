// Every model and every prior of the study, chosen by the data, so that it compiles once.
functions {
  #include predcp.stanfunctions

  // The log density of a budget's total sd. `extra` is sigma, or alpha.
  real total_lpdf(real total, int family, int fisher, real eta0, real extra, vector prior) {
    if (family == 1) {
      return predcp_normal_lpdf(total | 1.0, extra, prior);
    } else if (fisher) {
      real w = family == 2 ? inv_logit(eta0) * inv_logit(-eta0)
               : family == 3 ? exp(eta0) : family == 4 ? extra * inv_logit(eta0 - log(extra)) : extra;
      return predcp_fisher_lpdf(total | 1.0, w, prior);
    } else if (family == 2) {
      return predcp_bernoulli_logit_lpdf(total | 1.0, eta0, prior);
    } else if (family == 3) {
      return predcp_poisson_log_lpdf(total | 1.0, eta0, prior);
    } else if (family == 4) {
      return predcp_neg_binomial_2_log_lpdf(total | 1.0, eta0, extra, prior);
    }
    return predcp_gamma_log_lpdf(total | 1.0, eta0, extra, prior);
  }
}
data {
  int<lower=1, upper=5> family;  // Normal, binomial, Poisson, negative binomial, gamma.
  int<lower=1> N;
  vector[N] y;
  array[N] int trials;
  vector[N] log_exposure;

  // The design, in compressed rows: the intercept, D centred columns, and the J effects of K components.
  int<lower=0> D;
  int<lower=1> J;
  int<lower=1> K;
  int<lower=1> entries;
  vector[entries] values;
  array[entries] int columns;
  array[N + 1] int starts;
  array[J] int<lower=1, upper=K> component;
  vector[K] mean_v;

  // Half-normal, half-t, PC, a half-Cauchy on the total (to be reweighted to each budget), or the first budget.
  int<lower=1, upper=5> scale_prior;
  int<lower=0> budgets;
  array[budgets] int<lower=1, upper=3> kind;  // R2, Tail, LogCauchy.
  vector[budgets] first;
  vector[budgets] second;
  array[budgets] int<lower=0, upper=1> fisher;
  array[budgets] int<lower=0, upper=1> fixed;
  real fixed_offset;
}
transformed data {
  array[N] int counts = to_int(to_array_1d(y));
  int has_extra = family != 2 && family != 3;
  // Only Poisson sets have exposures, and their kappa is linear in the exposure.
  real shift = log(mean(exp(log_exposure)));
  array[budgets] vector[3] priors;
  for (b in 1 : budgets) {
    priors[b] = kind[b] == 1 ? predcp_kappa_r2(first[b], second[b])
                : kind[b] == 2 ? predcp_kappa_tail(first[b], second[b])
                : predcp_kappa_log_cauchy(first[b], second[b]);
  }
}
parameters {
  vector[1 + D] beta;
  vector[J] z;
  vector<lower=0>[K] sds;
  vector<lower=0>[has_extra] extra;
}
model {
  vector[N] eta = log_exposure
                  + csr_matrix_times_vector(N, 1 + D + J, values, columns, starts, append_row(beta, sds[component] .* z));
  beta ~ normal(0, append_row(5, rep_vector(2.5, D)));
  z ~ std_normal();
  if (family == 1) {
    extra ~ exponential(1);
    y ~ normal(eta, extra[1]);
  } else if (family == 2) {
    counts ~ binomial_logit(trials, eta);
  } else if (family == 3) {
    counts ~ poisson_log(eta);
  } else if (family == 4) {
    extra ~ lognormal(1, 2);
    counts ~ neg_binomial_2_log(eta, extra[1]);
  } else {
    extra ~ lognormal(1, 2);
    y ~ gamma(extra[1], extra[1] * exp(-eta));
  }

  if (scale_prior == 1) {
    sds ~ std_normal();
  } else if (scale_prior == 2) {
    sds ~ student_t(3, 0, 2.5);
  } else if (scale_prior == 3) {
    sds ~ exponential(-log(0.01));
  } else {
    real total = predcp_total_sd(sds, mean_v);
    target += predcp_shares_lpdf(sds | mean_v, rep_vector(1, K));
    if (scale_prior == 4) {
      target += cauchy_lpdf(total | 0, 1);
    } else {
      target += total_lpdf(total | family, fisher[1], fixed[1] ? fixed_offset : beta[1] + shift, sum(extra), priors[1]);
    }
  }
}
generated quantities {
  vector[scale_prior == 4 ? budgets : 0] log_weight;
  for (b in 1 : rows(log_weight)) {
    real total = predcp_total_sd(sds, mean_v);
    log_weight[b] = total_lpdf(total | family, fisher[b], fixed[b] ? fixed_offset : beta[1] + shift, sum(extra), priors[b])
                    - cauchy_lpdf(total | 0, 1);
  }
}
