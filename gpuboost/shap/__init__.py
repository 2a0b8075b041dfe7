"""SHAP values: each feature's part in a prediction. kernels/shap/ has the method."""
