"""The score of one triple, as each paper writes it. Nothing here comes from the package."""

import itertools

import torch
from torch.distributions import Normal, kl_divergence

DIM, COMPONENTS = 6, 3


def matrices(numbers, rows=DIM):
    """Rows hold √dim M."""
    return numbers.view(-1, rows, DIM) / DIM**0.5


def near_identity(numbers):
    return torch.eye(DIM) + matrices(numbers)


def complex_numbers(reals):
    return torch.complex(reals[::2], reals[1::2])


def hermitian(h, r, t):
    return (complex_numbers(h) * complex_numbers(r) * complex_numbers(t).conj()).sum().real


def variance(free):
    return torch.exp(2 * torch.tanh(free))


def score(name, p, shared, h, r, t):
    d, k = DIM, COMPONENTS
    match name:
        case "distmult":
            return (h * r * t).sum()
        case "complex":
            return hermitian(h, r, t)
        case "analogy":
            block = torch.stack([torch.stack([r[0], r[1]]), torch.stack([-r[1], r[0]])])
            return h @ torch.block_diag(block, r[2:].diag()) @ t
        case "hole":
            return sum(r[j] / d**0.5 * h[i] * t[(i + j) % d] for i, j in itertools.product(range(d), repeat=2))
        case "intertris":
            (h, h_p), (r, r_p), (t, t_p) = (x.view(2, -1) for x in (h, r, t))
            return (h * r_p * t_p).sum() + (h_p * r * t_p).sum() - (h_p * r_p * t).sum()
        case "rescal":
            blocks = [torch.stack([torch.stack([a, b]), torch.stack([-b, a])]) for a, b in r[:d].view(-1, 2)]
            return h @ (torch.block_diag(*blocks) + matrices(r[d:])[0].T) @ t
        case "lfm":
            u, v = near_identity(shared)
            return h @ sum(r[j] * u[j].outer(v[j]) for j in range(d)) @ t
        case "sme-linear" | "sme-bilinear":
            (m1, m2, m3, m4), (b1, b2) = near_identity(shared[: -2 * d]), shared[-2 * d :].view(2, d)
            if name == "sme-linear":
                return (m1 @ h + m2 @ r + b1) @ (m3 @ t + m4 @ r + b2)
            return ((m1 @ h) * (m2 @ r) + b1) @ ((m3 @ t) * (m4 @ r) + b2)
        case "slm" | "ntn":
            (m1, m2), (b, u) = matrices(r[: 2 * k * d], k), r[2 * k * d :][: 2 * k].view(2, k)
            bilinear = torch.stack([h @ w.T @ t for w in matrices(r[-k * d * d :])]) if name == "ntn" else 0
            return u @ torch.tanh(bilinear + m1 @ h + m2 @ t + b)
        case "unstructured":
            return -(h - t).norm(p)
        case "transe" | "ptranse-add" | "ptranse-mul" | "ptranse-rnn":
            return -(h + r - t).norm(p)
        case "rotate":
            return -torch.view_as_real(complex_numbers(h) * torch.exp(1j * r) - complex_numbers(t)).norm(p)
        case "se":
            m1, m2 = near_identity(r)
            return -(m1 @ h - m2 @ t).norm(p)
        case "transh":
            w = r[d:] / r[d:].norm()
            return -((h - (w @ h) * w) + r[:d] - (t - (w @ t) * w)).norm(p)
        case "transd":
            (h, h_p), (r, r_p), (t, t_p) = (x.view(2, -1) for x in (h, r, t))
            m_h, m_t = (r_p.outer(e_p / d) + torch.eye(d) for e_p in (h_p, t_p))
            return -(m_h @ h + r - m_t @ t).norm(p)
        case "transr" | "transparse-share" | "transparse-separate":
            m = near_identity(r[d:])
            return -(m[0] @ h + r[:d] - m[-1] @ t).norm(p)
        case "ctransr":
            (m,), r, centres = near_identity(r[-d * d :]), r[:d], r[:d] + r[d : d + k * d].view(k, d)
            return -min((m @ h + r_c - m @ t).norm(p) + 0.1 * (r_c - r).norm() ** 2 for r_c in centres)
        case "transg":
            parts = zip(r[-k:].softmax(0), r[:d] + r[d:-k].view(k, d), strict=True)
            return sum(weight * torch.exp(-(h + r_c - t).norm(p)) for weight, r_c in parts).log()
        case "manifolde":
            return -(((h + r[:d] - t).norm() ** 2 - r[d] ** 2) ** 2)
        case "kg2e":
            entities = Normal(t[:d] - h[:d], (variance(h[d:]) + variance(t[d:])).sqrt())
            return -kl_divergence(entities, Normal(r[:d], variance(r[d:]).sqrt())).sum()
    raise LookupError(f"{name} has no formula here")
