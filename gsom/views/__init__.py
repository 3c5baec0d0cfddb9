"""TensorBoard, the progress bar, plots and the HTML report."""
