// Every model and every prior of the comparison, chosen by the data, so that all share their coordinates.
functions {
  #include predcp.stanfunctions

  // The PredCP of an sd whose component adds v to a typical row. `extra` is sigma, a shape or a precision.
  real typical_lpdf(real sd, real v, int family, real eta0, real extra, vector cutpoints, vector prior) {
    if (family == 1) {
      return predcp_normal_lpdf(sd | v, extra, prior);
    } else if (family == 2) {
      return predcp_bernoulli_logit_lpdf(sd | v, eta0, prior);
    } else if (family == 3) {
      return predcp_poisson_log_lpdf(sd | v, eta0, prior);
    } else if (family == 4) {
      return predcp_neg_binomial_2_log_lpdf(sd | v, eta0, extra, prior);
    } else if (family == 5) {
      return predcp_gamma_log_lpdf(sd | v, eta0, extra, prior);
    } else if (family == 6) {  // Tempered.
      return predcp_gamma_log_lpdf(sd | v, 0, predcp_beta_logit_information(eta0, extra), prior);
    }
    return predcp_fisher_lpdf(sd | v, predcp_ordered_logistic_information(0, cutpoints), prior);
  }
}
data {
  int<lower=1, upper=7> family;  // Normal, binomial, Poisson, negative binomial, gamma, beta, ordinal.
  int<lower=1> N;
  int<lower=1> classes;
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

  // Half-normal, half-t, exponential, a PredCP each, a budget on kappa, or a half-Cauchy total that is to be reweighted.
  int<lower=1, upper=6> scale_prior;
  vector[K] width;
  real concentration;
  real a;  // R2(a, b) is on kappa.
  real b;
}
transformed data {
  array[N] int counts = to_int(to_array_1d(y + (family == 7)));
  int has_extra = family == 1 || (family >= 4 && family <= 6);
  // Only Poisson sets have exposures, and their kappa is linear in the exposure.
  real shift = log(mean(exp(log_exposure)));
  vector[3] prior = predcp_kappa_r2(a, b);
}
parameters {
  vector[1 + D] beta;
  vector[J] z;
  vector<lower=0>[K] moves;  // How far each component moves eta, so that no prior starts far out.
  vector<lower=0>[has_extra] extra;
  ordered[classes - 1] cutpoints;
}
transformed parameters {
  vector[K] sds = moves ./ sqrt(mean_v);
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
  } else if (family == 5) {
    extra ~ lognormal(3, 2);
    y ~ gamma(extra[1], extra[1] * exp(-eta));
  } else if (family == 6) {
    extra ~ lognormal(3, 2);
    y ~ beta_proportion(inv_logit(eta), extra[1]);
  } else {
    cutpoints ~ normal(0, 5);
    counts ~ ordered_logistic(eta, cutpoints);
  }

  if (scale_prior == 1) {
    target += normal_lpdf(sds | 0, width);
  } else if (scale_prior == 2) {
    target += student_t_lpdf(sds | 3, 0, width);
  } else if (scale_prior == 3) {
    target += exponential_lpdf(sds | -log(0.01) ./ width);
  } else if (scale_prior == 4) {
    for (k in 1 : K) {
      if (family == 6) {  // Only a budget's default is tempered.
        target += predcp_fisher_lpdf(sds[k] | mean_v[k], predcp_beta_logit_information(beta[1], extra[1]), prior);
      } else {
        target += typical_lpdf(sds[k] | mean_v[k], family, beta[1] + shift, sum(extra), cutpoints, prior);
      }
    }
  } else {
    real total = predcp_total_sd(sds, mean_v);
    target += predcp_shares_lpdf(sds | mean_v, rep_vector(concentration, K));
    target += scale_prior == 6 ? cauchy_lpdf(total | 0, 1)
              : typical_lpdf(total | 1, family, beta[1] + shift, sum(extra), cutpoints, prior);
  }
}
generated quantities {
  // The screen reweights its draws to the budget on kappa.
  real log_prior_on_kappa = typical_lpdf(predcp_total_sd(sds, mean_v) | 1, family, beta[1] + shift, sum(extra),
                                         cutpoints, prior);
}
