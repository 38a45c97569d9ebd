// Every prior of a normal regression with an intercept for each group, as auto_prior(model, "all") sets them.
// Give it the data as they come: uncentred, and in any units.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=1> D;
  int<lower=1> J;
  matrix[N, D] X;  // Without a column for the intercept.
  array[D] int<lower=1> term;  // The number of each column's term. A factor's dummies are one term.
  array[N] int<lower=1, upper=J> group;
  vector[N] y;
}
transformed data {
  real spread = predcp_spread(y);
  row_vector[D] mean_X = rep_row_vector(1.0 / N, N) * X;
  matrix[D, D] M = predcp_standardiser(X, term);
  matrix[N, D] Q = (X - rep_matrix(mean_X, N)) * M;
  vector[D] information = columns_dot_self(Q)' / square(spread);  // It only sets how e is sampled.
  vector[2] mean_v = [1, 1]';
  vector[2] unit = spread ./ sqrt(mean_v);
  vector[2] a = rep_vector(0.35, 2);
}
parameters {
  real<offset=mean(y), multiplier=spread> level;  // The intercept at the means of the columns.
  real<lower=0> sigma;
  vector[2] z_sds;
  vector<multiplier=predcp_coefficients_multiplier(predcp_sds(z_sds, unit)[2], information)>[D] e;
  vector[J] z;
}
transformed parameters {
  vector[2] sds = predcp_sds(z_sds, unit);  // Of the groups, and of the coefficients.
  real total_sd = predcp_total_sd(sds, mean_v);
  real total_lprior = predcp_total_lpdf(total_sd | spread);
  real lprior = total_lprior + predcp_shares_lpdf(sds | mean_v, a)
                + student_t_lpdf(level | 3, mean(y), 1.5 * spread / sqrt(3))
                + student_t_lpdf(sigma | 4, 0, spread) + log(2);
  vector[N] mu = level + Q * e + sds[1] * z[group];
}
model {
  target += lprior + predcp_sds_log_det(z_sds, unit);
  e ~ predcp_coefficients(term, sds[2]);
  z ~ std_normal();
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[D] beta = M * e;
  real intercept = level - mean_X * beta;
  real kappa = predcp_normal_kappa(total_sd, 1, sigma);
  real r2 = 2 * kappa / (1 + 2 * kappa);
  vector[2] shares = square(sds / total_sd) .* mean_v;
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | mu[n], sigma);
  }
  // With these, predcp.report needs nothing but the fit.
  vector[2] concentration = a;
  real shares_lprior = dirichlet_lpdf(shares | a);
  vector[2] prior_shares = dirichlet_rng(a);
  real prior_total_sd = predcp_total_rng(spread);
  real prior_kappa = predcp_normal_kappa(prior_total_sd, 1, sigma);
}
