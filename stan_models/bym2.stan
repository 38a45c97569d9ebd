// Counts in N areas, with the BYM2 effect of Riebler et al. (2016): a share rho of it is spatial.
// The map may have islands. As in Freni-Sterrantino et al. (2018), each is centred and scaled apart, and an area
// without neighbours is standard normal. The areas' variances differ, so v is one per area, and depends on rho.
functions {
  #include predcp.stanfunctions

  /** The number of each area's island. */
  array[] int islands_of(int N, array[] int node1, array[] int node2) {
    array[N] int parent = linspaced_int_array(N, 1, N);  // An earlier area of the same island, or itself.
    for (e in 1 : size(node1)) {
      array[2] int ends = {node1[e], node2[e]};
      for (j in 1 : 2) {
        while (parent[ends[j]] != ends[j]) {
          ends[j] = parent[ends[j]];
        }
      }
      parent[max(ends)] = min(ends);
    }
    array[N] int island;
    int count = 0;
    for (n in 1 : N) {
      count += parent[n] == n;
      island[n] = parent[n] == n ? count : island[parent[n]];
    }
    return island;
  }

  /** Each area's ICAR variance, when each island sums to zero. The matrix is dense: this takes N^3 steps. */
  vector icar_variances(array[] int island, vector sizes, array[] int node1, array[] int node2) {
    int N = size(island);
    // The Laplacian, plus a precision of 1 along each island's level, whose variance is taken off again.
    matrix[N, N] precision;
    for (j in 1 : N) {
      for (i in 1 : N) {
        precision[i, j] = (island[i] == island[j]) / sizes[island[i]];
      }
    }
    for (e in 1 : size(node1)) {
      precision[node1[e], node1[e]] += 1;
      precision[node2[e], node2[e]] += 1;
      precision[node1[e], node2[e]] -= 1;
      precision[node2[e], node1[e]] -= 1;
    }
    return diagonal(inverse_spd(precision)) - inv(sizes[island]);
  }
}
data {
  int<lower=1> N;
  int<lower=0> pairs;
  array[pairs] int<lower=1, upper=N> node1;  // Each pair of neighbours, once.
  array[pairs] int<lower=1, upper=N> node2;
  vector[N] x;
  vector<lower=0>[N] exposure;
  array[N] int<lower=0> y;
}
transformed data {
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
  array[N] int island = islands_of(N, node1, node2);
  int islands = max(island);
  vector[islands] sizes = rep_vector(0, islands);
  for (n in 1 : N) {
    sizes[island[n]] += 1;
  }
  vector[N] icar_v = icar_variances(island, sizes, node1, node2);
  vector[islands] log_scaling = rep_vector(0, islands);  // The log of the geometric mean of icar_v.
  vector[N] joined = rep_vector(0, N);  // 1 for an area with neighbours.
  for (n in 1 : N) {
    if (sizes[island[n]] > 1) {
      joined[n] = 1;
      log_scaling[island[n]] += log(icar_v[n]) / sizes[island[n]];
    }
  }
  vector[N] unit = exp(-log_scaling[island] / 2);
  vector[N] spatial_v = icar_v .* square(unit) + (1 - joined);
}
parameters {
  real intercept;
  real beta;
  real<lower=0> sd_area;
  real<lower=0, upper=1> rho;
  vector[N] theta;
  vector[N] phi;
}
transformed parameters {
  vector[islands] level = rep_vector(0, islands);  // The mean of phi on each island.
  for (n in 1 : N) {
    level[island[n]] += phi[n] / sizes[island[n]];
  }
  vector[N] spatial = unit .* (phi - joined .* level[island]);
  vector[N] v = 1 - rho + rho * spatial_v;
  vector[N] eta0 = log(exposure) + intercept + beta * x;
  vector[N] eta = eta0 + sd_area * (sqrt(1 - rho) * theta + sqrt(rho) * spatial);
  real lprior = predcp_poisson_log_lpdf(sd_area | v, eta0, kappa_prior) + beta_lpdf(rho | 0.5, 0.5)
                + normal_lpdf(intercept | 0, 5) + std_normal_lpdf(beta);
}
model {
  target += lprior;
  theta ~ std_normal();
  target += -dot_self(phi[node1] - phi[node2]) / 2;
  // That leaves each island's level free. It is taken out of the effect, unless the island is a single area.
  target += -dot_product(sizes, square(level)) / 2;
  y ~ poisson_log(eta);
}
generated quantities {
  real kappa = predcp_poisson_log_kappa(sd_area, v, eta0);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = poisson_log_lpmf(y[n] | eta[n]);
  }
}
