"""From a trained graph to a model file: export, calibration, measurement and int8."""
