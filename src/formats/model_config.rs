//! A model's config.json, as Hugging Face has it.

use serde_json::Value;

use crate::model::{llm::ModelShape, snapshot::MIB};

/// Keys and values for each head or, with latent attention, one compressed vector.
fn values_per_layer(number: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    if let Some(rank) = number("kv_lora_rank") {
        return Some(rank + number("qk_rope_head_dim")?);
    }
    let heads = number("num_attention_heads");
    let width = number("head_dim").or_else(|| Some(number("hidden_size")? / heads?))?;
    Some(2.0 * number("num_key_value_heads").or(heads)? * width)
}

fn is_hybrid(config: &Value) -> bool {
    let mut layers = ["layer_types", "layers_block_type"]
        .into_iter()
        .filter_map(|key| config[key].as_array())
        .flatten();
    let slides = config["sliding_window"].is_number() && config["use_sliding_window"] != false;
    let mut keys = config.as_object().into_iter().flatten().map(|(key, _)| key);
    slides
        || layers.any(|layer| layer != "full_attention")
        || keys.any(|key| key.starts_with("mamba_") || key.starts_with("hybrid_"))
}

pub(crate) fn shape(whole: Value) -> Result<ModelShape, String> {
    let config = whole.get("text_config").unwrap_or(&whole);
    let number = |key: &str| config[key].as_f64().filter(|number| *number > 0.0);
    let values = number("num_hidden_layers")
        .zip(values_per_layer(number))
        .map(|(layers, each)| layers * each);
    let is_float32 = ["dtype", "torch_dtype"]
        .into_iter()
        .any(|key| config[key] == "float32" || whole[key] == "float32");
    // A transformer's layer has about 12 times the square of its width, and never much less than 8.
    let least_weights = 8.0
        * number("num_hidden_layers").unwrap_or(0.0)
        * number("hidden_size").unwrap_or(0.0).powi(2);
    Ok(ModelShape {
        values_per_token: values
            .ok_or("it lacks num_hidden_layers, num_attention_heads or hidden_size; give kv_bytes_per_token instead")?,
        float32_mib: is_float32.then(|| 4.0 * least_weights / MIB),
        context: number("max_position_embeddings"),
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
