// Ratings in ordered classes, with crossed intercepts for raters and items. The two sds share one budget.
// The ordered logistic has no KL curve, so the prior comes from its information, which depends on the cutpoints.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=2> classes;
  int<lower=1> raters;
  int<lower=1> items;
  array[N] int<lower=1, upper=raters> rater;
  array[N] int<lower=1, upper=items> item;
  vector[N] x;
  array[N] int<lower=1, upper=classes> y;
}
transformed data {
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 5);
  vector[2] a = rep_vector(0.35, 2);  // The Dirichlet's concentrations.
  vector[2] mean_v = rep_vector(1, 2);
  real mean_x = mean(x);
}
parameters {
  ordered[classes - 1] cutpoints;
  real beta;
  vector<lower=0>[2] sds;  // Of the raters and of the items.
  vector[raters] z_rater;
  vector[items] z_item;
}
transformed parameters {
  real total_sd = predcp_total_sd(sds, mean_v);
  real w = predcp_ordered_logistic_information(beta * mean_x, cutpoints);  // That of a typical row.
  real total_lprior = predcp_fisher_lpdf(total_sd | 1, w, kappa_prior);
  real lprior = total_lprior + predcp_shares_lpdf(sds | mean_v, a)
                + normal_lpdf(cutpoints | 0, 3) + std_normal_lpdf(beta);
  vector[N] eta = beta * x + sds[1] * z_rater[rater] + sds[2] * z_item[item];
}
model {
  target += lprior;
  z_rater ~ std_normal();
  z_item ~ std_normal();
  y ~ ordered_logistic(eta, cutpoints);
}
generated quantities {
  real kappa = predcp_fisher_kappa(total_sd, 1, w);
  real r2 = 2 * kappa / (1 + 2 * kappa);
  vector[2] shares = square(sds / total_sd) .* mean_v;
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = ordered_logistic_lpmf(y[n] | eta[n], cutpoints);
  }
  // With these, predcp.report needs nothing but the fit.
  vector[2] concentration = a;
  real shares_lprior = dirichlet_lpdf(shares | a);
  vector[2] prior_shares = dirichlet_rng(a);
  real prior_total_sd = predcp_fisher_rng(1, w, kappa_prior);
  real prior_kappa = predcp_fisher_kappa(prior_total_sd, 1, w);
}
