//! From a file's bytes and the environment to a [`Config`].

use std::path::Path;

use config::{Environment, File, FileFormat};
use culvert_model::Fault;
use regex::Regex;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Config;
use super::validate::Invalid;

const DEFAULT_FILE: &str = "culvert.toml";
const REMEDY: &str = "See docs/configuration.md";

impl Config {
    /// Reads `file`, or `culvert.toml` if there is one, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Config, Fault> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
        let text = file.map(read).transpose()?.unwrap_or_default();
        let at = |offset: usize, message: &str| {
            let line = 1 + text[..offset].matches('\n').count();
            let file = file.unwrap_or(Path::new(DEFAULT_FILE)).display();
            Fault::fatal(format_args!("{file}:{line}: {}", without_values(message)), REMEDY)
        };
        // The parser's own report quotes the line, which may hold a password.
        let in_file =
            |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());

        let mut document = DeTable::parse(&text).map_err(in_file)?;
        fold_keys(document.get_mut(), false)
            .map_err(|offset| at(offset, "this key is given twice"))?;
        // Checked alone first, while its lines are still known.
        Config::deserialize(Deserializer::from(document.clone())).map_err(in_file)?;
        let settings =
            toml::Table::deserialize(Deserializer::from(document.clone())).map_err(in_file)?;

        let mut config = with_environment(&settings).map_err(|error| {
            Fault::fatal(
                without_values(&error.to_string()),
                "Correct that CULVERT_<SECTION>__<KEY> variable",
            )
        })?;
        for (name, profile) in culvert_decode::shipped_profiles() {
            config.profiles.entry(name).or_insert(profile);
        }
        config.validate().map_err(|Invalid { key, why }| {
            let variable = format!("CULVERT_{}", key.to_uppercase().replace('.', "__"));
            match offset_of(document.into_inner(), &key) {
                _ if std::env::var_os(&variable).is_some() => {
                    Fault::fatal(format_args!("{variable}: {why}"), REMEDY)
                }
                Some(offset) => at(offset, &why),
                None => Fault::fatal(format_args!("{key}: {why}"), REMEDY),
            }
        })?;
        Ok(config)
    }
}

/// serde quotes a value of the wrong type and a URL that does not parse, and either may be a secret.
fn without_values(message: &str) -> String {
    let quoted =
        Regex::new(r#"(invalid type: [a-z ]+?) (?:"(?:[^"\\]|\\.)*"|`[^`]*`)|"[^"]*://[^"]*""#);
    quoted.expect("the pattern is valid").replace_all(message, "$1").into_owned()
}

fn read(file: &Path) -> Result<String, Fault> {
    let name = file.display();
    let bytes = std::fs::read(file)
        .map_err(|error| Fault::fatal(format_args!("{name}: {error}"), "Check --config"))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Fault::fatal(format_args!("{name} is not UTF-8"), "Save it as UTF-8")),
    }
}

/// Keys match in any letter case; only the names of metrics keep theirs. Fails where two clash.
fn fold_keys(table: &mut DeTable<'_>, keeps_case: bool) -> Result<(), usize> {
    for (mut key, mut value) in std::mem::take(table) {
        if !keeps_case {
            *key.get_mut() = key.get_ref().to_lowercase().into();
        }
        fold_value(value.get_mut(), !keeps_case && key.get_ref() == "metrics")?;
        let offset = key.span().start;
        if table.insert(key, value).is_some() {
            return Err(offset);
        }
    }
    Ok(())
}

fn fold_value(value: &mut DeValue<'_>, keeps_case: bool) -> Result<(), usize> {
    match value {
        DeValue::Table(table) => fold_keys(table, keeps_case),
        DeValue::Array(items) => {
            items.iter_mut().try_for_each(|item| fold_value(item.get_mut(), false))
        }
        _ => Ok(()),
    }
}

fn with_environment(settings: &toml::Table) -> Result<Config, config::ConfigError> {
    let overrides = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| name.contains("__"));
    let environment = (Environment::with_prefix("CULVERT").prefix_separator("_"))
        .separator("__")
        .ignore_empty(true)
        .source(Some(overrides.collect()));
    (config::Config::builder().add_source(File::from_str(&settings.to_string(), FileFormat::Toml)))
        .add_source(environment)
        .build()?
        .try_deserialize()
}

/// Where the file sets a key such as `routes.2`.
fn offset_of(document: DeTable<'_>, key: &str) -> Option<usize> {
    let root = Spanned::new(0..0, DeValue::Table(document));
    let found = key.split('.').try_fold(&root, |node, step| match step.parse::<usize>() {
        Ok(index) => node.get_ref().get(index),
        Err(_) => node.get_ref().get(step),
    });
    Some(found?.span().start)
}
