"""How far the layer-wise curves are from simulating the network, at scales drawn from the prior."""

import numpy as np

import predcp


def simulated_kappas(
    X: np.ndarray, sds: np.ndarray, width: int, residual: bool, networks: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each layer's κ for a normal likelihood with σ = 1, and its standard error.

    κ is a mean over rows, so each row can have networks of its own. Given h, the elements of h·W are
    independent normals with sd·‖h‖, and the output weights are integrated out.
    """
    rng, shape = np.random.default_rng(seed), (networks, len(X), width)
    h = rng.normal(size=shape) * np.sqrt((np.sum(X**2, axis=1, keepdims=True) + 1) / (X.shape[1] + 1))
    kappas = []
    for sd in sds:
        step = np.maximum(rng.normal(size=shape) * sd * np.linalg.norm(h, axis=-1, keepdims=True), 0)
        # In a plain network the two depths have independent output weights.
        kappas.append((step**2 if residual else step**2 + h**2).mean(axis=(1, 2)) / 2)
        h = h + step if residual else step
    return np.mean(kappas, axis=1), np.std(kappas, axis=1) / np.sqrt(networks)


def main() -> None:
    X, depths = np.array([[1.0]]), np.array([1, 2, 5, 10, 20])
    print("The error of κ in a residual network, in %: lowest, highest, and the simulation's largest se")
    for width in (5, 10, 20, 50):
        prior = predcp.LayerwisePrior(X, "normal", sigma=1, on="sd", width=width, depth=depths[-1])
        errors = []
        for seed, sds in enumerate(prior.rvs(20, random_state=0)):
            kappa, error = simulated_kappas(X, sds, width, True, 1_000_000 // width, seed)
            errors.append([prior.kappa(sds) / kappa - 1, error / kappa])
        found, noise = 100 * np.array(errors)[..., depths - 1].transpose(1, 2, 0)
        cells = (
            f"{x.min():.1f} to {x.max():.1f} (se {se.max():.1f})" for x, se in zip(found, noise, strict=True)
        )
        print(
            f"width {width}:", *(f"layer {depth}: {cell};" for depth, cell in zip(depths, cells, strict=True))
        )


if __name__ == "__main__":
    main()
