"""Tables of predictions whose truth is known."""

import numpy as np
from scipy.special import expit


def risk_rows(count=240, *, seed=0, slope=1.0, intercept=0.0, share=-1.0, **more):
    """The true log odds are ``intercept + slope * logit(risk)``. The column comparator_reader is a weaker guess."""
    random = np.random.default_rng(seed)
    logits = random.normal(share, 1.6, count)
    labels = random.random(count) < expit(intercept + slope * logits)
    reader = (logits + random.normal(0, 2, count)).round()
    return [
        {"patient_id": f"p{at}", "true_label": int(labels[at]), "risk": round(expit(logits[at]), 6)}
        | {"comparator_reader": reader[at], **more}
        for at in range(count)
    ]
