"""IAAC, after Huang and Liu: soft actor-critic with attention over teammates. See docs/iaac.md.

Minibatches are [robot, feature, batch], so that each layer of a whole team is one product.
"""
