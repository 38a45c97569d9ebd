// Regression by a small residual network, with a PredCP scale for each layer. Standardise X and y.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=1> D;
  int<lower=1> width;
  int<lower=1> depth;
  matrix[N, D] X;
  vector[N] y;
}
transformed data {
  real input_sd = inv_sqrt(D + 1);
  real output_sd = inv_sqrt(width);
  matrix[N, D + 1] inputs = append_col(X, rep_vector(1, N));
  // Under the prior, the squared length and the mean element of h = inputs * W_in are expected to be:
  vector[N] q = width * square(input_sd) * rows_dot_self(inputs);
  vector[N] m = rep_vector(0, N);
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
}
parameters {
  matrix[D + 1, width] z_in;
  array[depth] matrix[width, width] z;
  vector[width] z_out;
  vector<lower=0>[depth] sd_layer;
  real<lower=0> sigma;
}
transformed parameters {
  vector[N] mu;
  {
    matrix[N, width] h = inputs * (input_sd * z_in);
    for (layer in 1 : depth) {
      h += fmax(h * (sd_layer[layer] * z[layer]), 0);
    }
    mu = h * (output_sd * z_out);
  }
  real lprior = predcp_resnet_lpdf(sd_layer | q, m, width, output_sd, sigma, kappa_prior)
                + exponential_lpdf(sigma | 1);
}
model {
  target += lprior;
  to_vector(z_in) ~ std_normal();
  for (layer in 1 : depth) {
    to_vector(z[layer]) ~ std_normal();
  }
  z_out ~ std_normal();
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[depth] kappa = predcp_resnet_kappa(sd_layer, q, m, width, output_sd, sigma);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | mu[n], sigma);
  }
}
