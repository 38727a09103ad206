"""MMDetection's own detectors, and the paper's VGG16."""
