//! Loads the Lua module, and asks it about jobs. The rules for a job are the module's own, so they are the same at a
//! renewal as at submission.

use std::collections::BTreeMap;

use mlua::{Function, Lua, LuaOptions, LuaSerdeExt, StdLib, Table, serde::SerializeOptions};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    model::policy::RunLength,
};

/// A job as slurmctld shows it to job_submit.lua, with the fields that the module reads.
#[derive(Clone, Default, Serialize)]
pub(super) struct JobDescription {
    pub name: String,
    pub user_name: String,
    pub comment: String,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub default_qos: Option<String>,
    pub features: Option<String>,
    /// In minutes.
    pub time_limit: Option<f64>,
    pub time_min: Option<f64>,
    /// By field, such as `tres_per_node`.
    #[serde(flatten)]
    pub tres: BTreeMap<&'static str, String>,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    pub num_tasks: Option<u32>,
    pub sockets_per_node: Option<u32>,
    pub cores_per_socket: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub ntasks_per_socket: Option<u32>,
    pub pn_min_cpus: Option<u32>,
    pub pn_min_tmp_disk: Option<f64>,
    /// Epoch seconds. slurmctld does not show this field at submission.
    pub deadline: Option<i64>,
    pub min_cpus: Option<u32>,
    /// In MiB.
    pub min_mem_per_node: Option<f64>,
    pub req_nodes: Option<String>,
    pub exc_nodes: Option<String>,
    pub reservation: Option<String>,
    /// 0 for a job that wants a whole node.
    pub shared: Option<u32>,
    pub het_job_offset: Option<u32>,
    pub script: Option<String>,
    pub environment: BTreeMap<String, String>,
}

/// One way to send a job to a slice. A field that is None stays as the job's owner gave it.
#[derive(Clone, Deserialize)]
pub(super) struct AllowedMove {
    /// The field that asks for the GPU, such as `tres_per_node`, and its new value.
    pub field: String,
    pub tres: String,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub features: Option<String>,
    /// For AdminComment: the policy's mark, and the record of the first request.
    pub mark: String,
    pub record: String,
    /// Whether a job may stay there, but no renewal may send one. That is so for a trial, and for a change of QOS,
    /// since only at submission does Slurm check that the job's owner has that QOS.
    pub is_only_at_submission: bool,
    #[serde(flatten)]
    pub length: RunLength,
}

pub(super) struct Module {
    pub text: String,
    lua: Lua,
    functions: Table,
}

fn in_module(cause: mlua::Error) -> Error {
    Error::io("the policy's module", cause)
}

/// A Lua that can tell the time, but can reach no file or program.
fn confined_lua() -> mlua::Result<Lua> {
    let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH;
    let lua = Lua::new_with(libraries, LuaOptions::default())?;
    for name in ["dofile", "loadfile", "load", "loadstring"] {
        lua.globals().raw_remove(name)?;
    }
    let time = lua.create_function(|_, ()| Ok(chrono::Utc::now().timestamp()))?;
    lua.globals()
        .set("os", lua.create_table_from([("time", time)])?)?;
    Ok(lua)
}

impl Module {
    /// Fails unless `text` is a module that Slurm could call.
    pub fn load(text: String) -> Result<Self> {
        let lua = confined_lua().map_err(in_module)?;
        let chunk = lua.load(text.as_str()).set_name("migtune.lua");
        let functions: Table = chunk.eval().map_err(in_module)?;
        functions.get::<Function>("submit").map_err(in_module)?;
        Ok(Self {
            text,
            lua,
            functions,
        })
    }

    /// The warnings in the comments at the top.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        let comments = self.text.lines().take_while(|line| line.starts_with("--"));
        comments.filter_map(|line| line.strip_prefix("-- Warning: "))
    }

    fn call<T: DeserializeOwned>(&self, name: &str, job: &JobDescription) -> mlua::Result<T> {
        let none_as_nil = SerializeOptions::new().serialize_none_to_null(false);
        let job = self.lua.to_value_with(job, none_as_nil)?;
        let function: Function = self.functions.get(name)?;
        self.lua.from_value(function.call(job)?)
    }

    /// The moves that a job may be given, smallest slice first. `job` must have its owner's first request.
    pub fn moves_for(&self, job: &JobDescription) -> Result<Vec<AllowedMove>> {
        self.call("moves_for", job).map_err(in_module)
    }

    /// How long a job takes on the GPU type that it asks for. None if the module does not know.
    pub fn length_of(&self, job: &JobDescription) -> Result<Option<RunLength>> {
        self.call("length_of", job).map_err(in_module)
    }
}
