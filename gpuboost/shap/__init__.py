"""SHAP values: each feature's part in a prediction. kernels/shap.cu has the method."""
