// The rival of stan_models/horseshoe_logistic.stan: the regularised horseshoe of Piironen and Vehtari (2017).
data {
  int<lower=1> N;
  int<lower=1> D;
  matrix[N, D] X;
  array[N] int<lower=0, upper=1> y;
  real<lower=0> slab_scale;
  real<lower=0> slab_df;
}
parameters {
  real intercept;
  vector[D] z;
  vector<lower=0>[D] lambda;
  real<lower=0> slab_variance;
  real<lower=0> sd_global;
}
transformed parameters {
  vector[D] beta = z .* inv_sqrt(inv_square(sd_global * lambda) + 1 / slab_variance);
}
model {
  sd_global ~ cauchy(0, 2 / sqrt(N));
  intercept ~ normal(0, 2);
  slab_variance ~ inv_gamma(slab_df / 2, slab_df * square(slab_scale) / 2);
  z ~ std_normal();
  lambda ~ cauchy(0, 1);
  y ~ bernoulli_logit_glm(X, intercept, beta);
}
