-- Reads what a job asks for. It knows nothing of the advice.
-- `policy.rs` puts DEFAULT_PARTITION, STAMPS and TOOLS before this.

local LONGEST_NAME = 100
local FIELDS = { "tres_per_node", "tres_per_job", "tres_per_task", "tres_per_socket" }
local EXCLUSIVE = 0
local UNSET = { [65534] = true, [4294967294] = true }

---@param value number|nil
---@return number|nil
local function given(value)
  return not UNSET[value or 65534] and value or nil
end

--- Only sbatch sends an environment, and slurmctld logs a line whenever a missing one is read.
---@param job table
---@param name string
---@return string|nil
local function variable(job, name)
  return job.script and job.environment and job.environment[name] or nil
end

---@param name string
---@return string
local function without_stamps(name)
  local first
  for _, stamp in ipairs(STAMPS) do
    local at = name:find(stamp)
    first = at and math.min(at, first or at) or first
  end
  return first and first > 1 and without_stamps(name:sub(1, first - 1)) or name
end

--- The name that the recorder will give the job, or nil if that cannot be told.
---@param job table
---@return string|nil
local function workload_of(job)
  local name = job.name
  if not name or not job.user_name or variable(job, "MIGTUNE_WORKLOAD") then
    return nil
  end
  for _, tool in ipairs(TOOLS) do
    local found = (job[tool.field] or ""):match(tool.pattern)
    if found then
      name = found
      break
    end
  end
  return #name <= LONGEST_NAME and job.user_name .. "/" .. without_stamps(name) or nil
end

--- Each item that asks for GPUs, such as `gres:gpu:a100:1` or, from Slurm 23.11, `gres/gpu=1`.
---@param job table
---@return table[]
local function gpu_requests(job)
  local requests = {}
  for _, field in ipairs(FIELDS) do
    for item in (job[field] or ""):gmatch("[^,]+") do
      local prefix, rest = item:match("^(gres[:/]gpu)(.*)$")
      if prefix and (rest == "" or rest:find("^[:=]")) then
        local typed, count = rest:match("^(.-)[:=](%d+)$")
        local kind = (typed or rest):sub(2):lower()
        table.insert(requests, { field = field, item = item, prefix = prefix, kind = kind, count = tonumber(count or 1) })
      end
    end
  end
  return requests
end

--- One GPU for each node, task or socket can be several in all.
---@param job table
---@param request table
---@return boolean
local function is_one_in_all(job, request)
  local nodes = math.max(given(job.min_nodes) or 1, given(job.max_nodes) or 1)
  local tasks = math.max(given(job.num_tasks) or 1, given(job.ntasks_per_node) or 1, given(job.ntasks_per_socket) or 1)
  local is_on_one_node = tasks == 1 or given(job.max_nodes) == 1 or not given(job.num_tasks)
  local by_field = {
    tres_per_job = true,
    tres_per_node = is_on_one_node,
    tres_per_task = tasks == 1,
    tres_per_socket = is_on_one_node and (given(job.sockets_per_node) or 1) == 1,
  }
  return request.count == 1 and nodes == 1 and by_field[request.field] and not given(job.het_job_offset)
end

--- What follows each `migtune=` in the job's comment, in lower case.
---@param job table
---@return string[]
local function wishes(job)
  local found = {}
  for wish in (job.comment or ""):lower():gmatch("migtune=([^%s,;]*)") do
    table.insert(found, wish)
  end
  return found
end

---@param job table
---@param wanted string
---@return boolean
local function has_wish(job, wanted)
  for _, wish in ipairs(wishes(job)) do
    if wish == wanted then
      return true
    end
  end
  return false
end

--- The job's own target as its owner wrote it, or nil if it has none. The comment outranks the environment.
---@param job table
---@return string|nil
local function target_text(job)
  for _, wish in ipairs(wishes(job)) do
    if wish ~= "apply" and wish ~= "off" then
      return wish
    end
  end
  local text = variable(job, "MIGTUNE_TARGET")
  return text ~= "" and text or nil
end

--- Whether the job names nodes or wants a whole one. A slice may then be out of its reach, even if its owner asks for one.
---@param job table
---@return boolean
local function chooses_its_nodes(job)
  return (job.req_nodes or job.exc_nodes or job.reservation or job.shared == EXCLUSIVE) and true or false
end

--- At submission, slurmctld does not show a deadline, so only one in the script can be seen.
---@param job table
---@return boolean
local function has_deadline(job)
  return job.deadline ~= nil or (job.script or ""):find("#SBATCH[^\n]*%-%-deadline") ~= nil
end

--- Whether the job asks its node for something that migtune does not know of the slices' nodes.
---@param job table
---@return boolean
local function needs_more_of_its_node(job)
  for _, field in ipairs({ "sockets_per_node", "cores_per_socket", "threads_per_core", "ntasks_per_socket" }) do
    -- 65535 stands for no limit.
    if (given(job[field]) or 1) > 1 and job[field] ~= 65535 then
      return true
    end
  end
  for _, field in ipairs(FIELDS) do
    for name in (job[field] or ""):gmatch("gres[:/]([^:=,]+)") do
      if name ~= "gpu" then
        return true
      end
    end
  end
  return (given(job.pn_min_tmp_disk) or 0) > 0
end

--- Whether the job's script has a step that would ask for its old type again.
---@param job table
---@return boolean
local function may_ask_again(job)
  local script = job.script
  for _, option in ipairs({ "%-%-gres", "%-%-gpus", "%s%-G", "%-%-tres%-per" }) do
    if script:find("srun.*" .. option) then
      return true
    end
  end
  for _, name in ipairs({ "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET" }) do
    if (variable(job, name) or ""):find(":") and script:find("srun") then
      return true
    end
  end
  return false
end

--- Returns why the job's request must stay as its owner wrote it, or nil if it need not. Only sbatch sends a script and an
--- environment. Without those, a step's request and a target in MIGTUNE_TARGET cannot be seen.
---@param job table
---@param request table
---@return string|nil
local function why_fixed(job, request)
  if not job.script then
    if request.kind == "" and #wishes(job) > 0 then
      return nil
    end
    return "migtune cannot see the steps or the environment of salloc or srun"
  end
  if job.script:find("# This job was submitted through scrontab", 1, true) then
    return "a job from scrontab could not be given its request back"
  end
  if may_ask_again(job) then
    return "a step of it may ask for its first GPU type again"
  end
  return nil
end

--- The names of the partitions to which the job is submitted, with commas. It is nil if that cannot be told.
---@param job table
---@return string|nil
local function partitions_of(job)
  return job.partition or DEFAULT_PARTITION
end

return {
  given = given,
  workload_of = workload_of,
  gpu_requests = gpu_requests,
  is_one_in_all = is_one_in_all,
  has_wish = has_wish,
  target_text = target_text,
  chooses_its_nodes = chooses_its_nodes,
  has_deadline = has_deadline,
  needs_more_of_its_node = needs_more_of_its_node,
  why_fixed = why_fixed,
  partitions_of = partitions_of,
}
