"""What a trained map is used for: anomalies, classes and values, and imputation."""
