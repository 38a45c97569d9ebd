// Successes in trials, with crossed intercepts for sites and years and a slope on x for each site.
// The three sds share one budget: a prior on their total kappa, and a Dirichlet on their shares.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=1> sites;
  int<lower=1> years;
  array[N] int<lower=1, upper=sites> site;
  array[N] int<lower=1, upper=years> year;
  vector[N] x;
  array[N] int<lower=0> trials;
  array[N] int<lower=0> y;
}
transformed data {
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 5);
  vector[3] a = rep_vector(0.35, 3);  // The Dirichlet's concentrations.
  // A row counts as its trials in every mean, so pooling rows leaves the prior as it was.
  vector[N] weight = to_vector(trials) / sum(trials);
  real mean_x = dot_product(weight, x);
  vector[3] mean_v = [1, 1, dot_product(weight, square(x))]';
}
parameters {
  real intercept;
  real beta;
  vector<lower=0>[3] sds;  // Of the sites' intercepts, the years' intercepts and the sites' slopes.
  vector[sites] z_site;
  vector[years] z_year;
  vector[sites] z_slope;
}
transformed parameters {
  real total_sd = predcp_total_sd(sds, mean_v);
  real eta0 = intercept + beta * mean_x;  // The offset of a typical row.
  // kappa is per trial, so the total has the Bernoulli density.
  real total_lprior = predcp_bernoulli_logit_lpdf(total_sd | 1, eta0, kappa_prior);
  real lprior = total_lprior + predcp_shares_lpdf(sds | mean_v, a)
                + normal_lpdf(intercept | 0, 2) + std_normal_lpdf(beta);
  vector[N] eta = intercept + sds[1] * z_site[site] + sds[2] * z_year[year] + (beta + sds[3] * z_slope[site]) .* x;
}
model {
  target += lprior;
  z_site ~ std_normal();
  z_year ~ std_normal();
  z_slope ~ std_normal();
  y ~ binomial_logit(trials, eta);
}
generated quantities {
  real kappa = predcp_bernoulli_logit_kappa(total_sd, 1, eta0);
  real r2 = 2 * kappa / (1 + 2 * kappa);
  vector[3] shares = square(sds / total_sd) .* mean_v;
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = binomial_logit_lpmf(y[n] | trials[n], eta[n]);
  }
  // With these, predcp.report needs nothing but the fit.
  vector[3] concentration = a;
  real shares_lprior = dirichlet_lpdf(shares | a);
  vector[3] prior_shares = dirichlet_rng(a);
  real prior_total_sd = predcp_bernoulli_logit_rng(1, eta0, kappa_prior);
  real prior_kappa = predcp_bernoulli_logit_kappa(prior_total_sd, 1, eta0);
}
