// Logistic regression with a regularised horseshoe whose global scale has a PredCP prior.
// It is the model of predcp.horseshoe(..., offset=intercept, slab_scale=...). Centre the columns of X.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=1> D;
  matrix[N, D] X;
  array[N] int<lower=0, upper=1> y;
  real<lower=0> slab_scale;
  real<lower=0> slab_df;
}
transformed data {
  matrix[N, D] X2 = square(X);
  row_vector[D] mean_X2 = rep_row_vector(1.0 / N, N) * X2;
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
}
parameters {
  real intercept;
  vector[D] z;
  vector<lower=0>[D] lambda;
  real<lower=0> slab_variance;
  real<lower=0> total_sd;  // The sd of the whole predictor, which mixes better than the global scale.
}
transformed parameters {
  real mean_v = mean_X2 * square(lambda);
  real sd_global = total_sd / sqrt(mean_v);
  vector[D] beta = z .* inv_sqrt(inv_square(sd_global * lambda) + 1 / slab_variance);
  real lprior = predcp_bernoulli_logit_lpdf(sd_global | X2 * square(lambda), intercept, kappa_prior)
                + normal_lpdf(intercept | 0, 2)
                + inv_gamma_lpdf(slab_variance | slab_df / 2, slab_df * square(slab_scale) / 2);
}
model {
  target += lprior - 0.5 * log(mean_v);  // The Jacobian from total_sd to sd_global.
  z ~ std_normal();
  lambda ~ cauchy(0, 1);
  y ~ bernoulli_logit_glm(X, intercept, beta);
}
generated quantities {
  real kappa = predcp_bernoulli_logit_kappa(sd_global, X2 * square(lambda), intercept);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = bernoulli_logit_lpmf(y[n] | intercept + X[n] * beta);
  }
}
