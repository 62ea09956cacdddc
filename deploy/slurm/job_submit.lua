-- A site that has its own job_submit.lua copies the two lines with `pcall`. The first goes at the top. The second goes
-- inside slurm_job_submit, before it returns, and must be given that function's first two parameters.
-- `migtune renew` puts the module beside this file. Neither a missing nor a broken module can refuse a job.
local _, migtune = pcall(dofile, (debug.getinfo(1, "S").source:match("^@(.*/)") or "") .. "migtune.lua")

---@param job_desc table
---@param part_list table
---@return integer
function slurm_job_submit(job_desc, part_list)
  pcall(function() migtune.submit(job_desc, part_list) end)
  return slurm.SUCCESS
end

---@return integer
function slurm_job_modify()
  return slurm.SUCCESS
end
