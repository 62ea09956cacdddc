//! Does at the simulated site what the manual tells an operator to do. migtune sees only sacct's and scontrol's output.

use std::collections::BTreeSet;

use mlua::{Function, Lua};

use super::{
    jobs::Job,
    site::{Request, Site},
};
use crate::support::Desk;

/// Calls the module as job_submit.lua does, for an `sbatch --gres=gpu:a100:1 --time=12:00:00`.
const JOB_SUBMIT: &str = r##"
    local migtune = ...
    slurm = {log_user = function() end}
    return function(owner, name)
      local job = {user_name = owner, name = name, account = "lab", partition = "gpu", time_limit = 720,
        tres_per_node = "gres/gpu:a100:1", script = "#!/bin/sh\npython work.py", environment = {},
        min_nodes = 1, cpus_per_task = 4, min_cpus = 4, min_mem_per_node = 16384}
      migtune.submit(job, {gpu = {max_time = 4320, default_time = 60}})
      assert(job.partition == "gpu", "the site has no other partition")
      return job.tres_per_node:match("gpu:(.*):1"), job.admin_comment or ""
    end"##;

pub struct Operator(Desk);

impl Operator {
    pub fn new() -> Self {
        Self(Desk::new())
    }

    /// Brings the history up to `now`. Returns the flags that ask about the site at that moment.
    fn record(&self, site: &Site, now: i64) -> String {
        self.0
            .write("jobs.txt", site.sacct(now))
            .write("site.txt", site.listing())
            .ok("import jobs.txt --nodes site.txt --history h.db");
        let until = chrono::DateTime::from_timestamp(now, 0)
            .unwrap()
            .to_rfc3339();
        format!("--history h.db --nodes site.txt --until {until}")
    }

    /// Cuts the GPUs as the plan says. Returns the workloads that the plan counts on moving.
    pub fn cut_as_planned(&self, site: &mut Site, now: i64) -> BTreeSet<String> {
        let flags = self.record(site, now);
        // The search ends long before this limit, so a busy machine gets the same plan.
        let plan = self.0.json(&format!("plan {flags} --time-limit 5min"));
        assert_eq!(plan["replay"]["advice"], "apply", "{plan}");
        for node in plan["nodes"].as_array().unwrap() {
            for gpu in node["gpus"].as_array().unwrap() {
                if gpu["mig_enabled"] == true {
                    let instances = gpu["instances"].as_array().unwrap();
                    let profiles: Vec<_> = instances
                        .iter()
                        .map(|instance| instance["profile"].as_str().unwrap())
                        .collect();
                    let gpu_index = gpu["index"].as_u64().unwrap() as usize;
                    site.cut(node["name"].as_str().unwrap(), gpu_index, &profiles);
                }
            }
        }
        let changes = plan["request_changes"].as_array().unwrap();
        changes
            .iter()
            .map(|change| change["workload"].as_str().unwrap().to_string())
            .collect()
    }

    pub fn renew_policy(&self, site: &Site, now: i64) -> Policy {
        let flags = self.record(site, now);
        let source = self
            .0
            .ok(&format!("policy {flags} --for slurm --mode apply"));
        let lua = Lua::new();
        let module: mlua::Table = lua.load(source).eval().unwrap();
        let job_submit = lua.load(JOB_SUBMIT).call(module).unwrap();
        Policy {
            job_submit,
            _lua: lua,
        }
    }
}

/// The Lua module that `migtune policy` printed.
pub struct Policy {
    job_submit: Function,
    /// The function works only while its interpreter lives.
    _lua: Lua,
}

impl Policy {
    pub fn rewrite(&self, job: &Job) -> Request {
        let (gres_type, admin_comment) = self
            .job_submit
            .call((job.owner, job.workload.name))
            .unwrap();
        Request {
            gres_type,
            admin_comment,
        }
    }
}
