//! Reads the shape of an LLM from its config.json, as Hugging Face has it. This module does not know how a server
//! stores the model, or on which GPU.

use serde_json::Value;

use crate::model::{llm::ModelShape, snapshot::MIB};

/// None unless the key has a number above 0.
fn positive(config: &Value, key: &str) -> Option<f64> {
    config[key].as_f64().filter(|number| *number > 0.0)
}

/// The values that one layer caches for a token: a key and a value for each head or, with latent attention, one
/// compressed vector. None if the config lacks a figure.
fn values_per_layer(config: &Value) -> Option<f64> {
    if let Some(rank) = positive(config, "kv_lora_rank") {
        return Some(rank + positive(config, "qk_rope_head_dim")?);
    }
    let heads = positive(config, "num_attention_heads");
    let head_width = match positive(config, "head_dim") {
        Some(width) => width,
        None => positive(config, "hidden_size")? / heads?,
    };
    let cached_heads = positive(config, "num_key_value_heads").or(heads)?;
    Some(2.0 * cached_heads * head_width)
}

/// Whether some layers cache less than full attention does, as with a sliding window or Mamba.
fn is_hybrid(config: &Value) -> bool {
    let has_sliding_window =
        config["sliding_window"].is_number() && config["use_sliding_window"] != false;
    let has_other_layers = ["layer_types", "layers_block_type"]
        .into_iter()
        .filter_map(|key| config[key].as_array())
        .flatten()
        .any(|layer| layer != "full_attention");
    let is_hybrid_key = |key: &String| key.starts_with("mamba_") || key.starts_with("hybrid_");
    let has_hybrid_key = config
        .as_object()
        .is_some_and(|fields| fields.keys().any(is_hybrid_key));
    has_sliding_window || has_other_layers || has_hybrid_key
}

fn is_float32(config: &Value) -> bool {
    config["dtype"] == "float32" || config["torch_dtype"] == "float32"
}

/// The least that the weights take at four bytes each. 0 if the model's width is unknown.
fn least_float32_mib(config: &Value, layers: f64) -> f64 {
    let width = positive(config, "hidden_size").unwrap_or(0.0);
    // A transformer's layer has about 12 times the square of its width in weights, and never much less than 8 times.
    let least_weights = 8.0 * layers * width.powi(2);
    4.0 * least_weights / MIB
}

/// The shape of the model or, for one that also takes images or sound, of its text model.
pub(crate) fn shape(file: Value) -> Result<ModelShape, String> {
    let config = file.get("text_config").unwrap_or(&file);
    let (Some(layers), Some(values_per_layer)) = (
        positive(config, "num_hidden_layers"),
        values_per_layer(config),
    ) else {
        let cause = "it lacks num_hidden_layers, num_attention_heads or hidden_size; give kv_bytes_per_token instead";
        return Err(cause.into());
    };
    let float32_mib = if is_float32(config) || is_float32(&file) {
        Some(least_float32_mib(config, layers))
    } else {
        None
    };
    Ok(ModelShape {
        values_per_token: layers * values_per_layer,
        float32_mib,
        context: positive(config, "max_position_embeddings"),
        is_hybrid: is_hybrid(config),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn grouped_and_latent_attention_give_their_published_sizes() {
        let bytes =
            |config| shape(config).map(|shape| (shape.values_per_token * 2.0, shape.is_hybrid));
        let qwen = json!({"num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4, "hidden_size": 3584,
            "sliding_window": 131_072, "use_sliding_window": false});
        assert_eq!(bytes(qwen), Ok((57_344.0, false)));
        assert_eq!(
            bytes(json!({"num_hidden_layers": 27, "kv_lora_rank": 512, "qk_rope_head_dim": 64})),
            Ok((31_104.0, false))
        );
        let gemma = json!({"text_config": {"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 1, "sliding_window": 1024}});
        assert_eq!(bytes(gemma), Ok((4.0, true)));
    }
}
