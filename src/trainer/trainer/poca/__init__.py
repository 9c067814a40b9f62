"""MA-POCA: clipped policy updates on advantages over a counterfactual baseline."""
