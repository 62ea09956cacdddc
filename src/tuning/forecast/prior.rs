//! The shapes that scaling curves take, and how common each is.

use std::path::Path;

use serde::Deserialize;

use crate::{
    error::{Error, Result},
    hardware::Resources,
    text,
};

/// How far tidy, ordinary and erratic curves stray from their shape, in log time. Chosen by leaving one lab out.
pub(crate) const NOISE: [f64; 3] = [0.006, 0.024, 0.1];

/// `time = (1 + (knee / x^exponent)^sharpness)^(1 / sharpness)`, where `x` mixes the shares of SMs and bandwidth.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shape {
    pub knee: f64,
    pub sharpness: f64,
    /// The weight of memory bandwidth in `x`.
    pub bandwidth: f64,
    pub exponent: f64,
    /// The prior chance of this shape at each level of [`NOISE`].
    pub weights: [f64; NOISE.len()],
}

impl Shape {
    pub fn log_time(&self, on: Resources) -> f64 {
        let x = (1.0 - self.bandwidth) * on.sms + self.bandwidth * on.bandwidth;
        (self.knee / x.powf(self.exponent))
            .powf(self.sharpness)
            .ln_1p()
            / self.sharpness
    }
}

/// A weighted set of shapes.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prior {
    pub(crate) shapes: Vec<Shape>,
}

impl Prior {
    pub fn embedded() -> Self {
        Self::parse(include_str!("prior.toml")).expect("the embedded prior is valid")
    }

    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else {
            return Ok(Self::embedded());
        };
        let text = text::read(file)?;
        Self::parse(&text).map_err(|e| Error::Input(format!("{}: {e}", file.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let prior: Self = toml::from_str(text).map_err(|e| e.to_string())?;
        let sound = |shape: &Shape| {
            let positive = [shape.knee, shape.sharpness, shape.exponent]
                .into_iter()
                .chain(shape.weights);
            positive.into_iter().all(|x| x > 0.0 && x <= 10.0)
                && (0.0..=1.0).contains(&shape.bandwidth)
        };
        if prior.shapes.is_empty() || !prior.shapes.iter().all(sound) {
            return Err("not a prior; make one with `migtune fit-prior`".into());
        }
        Ok(prior)
    }

    pub fn to_toml(&self) -> String {
        let row = |s: &Shape| {
            let weights = s.weights.map(|weight| format!("{weight:.6}")).join(", ");
            format!(
                "  {{ knee = {:.4}, sharpness = {:.1}, bandwidth = {:.2}, exponent = {:.2}, weights = [{weights}] }},\n",
                s.knee, s.sharpness, s.bandwidth, s.exponent
            )
        };
        format!(
            "shapes = [\n{}]\n",
            self.shapes.iter().map(row).collect::<String>()
        )
    }
}
