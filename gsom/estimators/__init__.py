"""The scikit-learn faces: they check input, own fitted state and put the parts together."""
