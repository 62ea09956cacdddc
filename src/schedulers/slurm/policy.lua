-- Reads a job at submission, and passes migtune's advice on or applies it. It calls no server.
-- `policy.rs` puts EXPIRES_AT, TRIAL_ONE_IN, STAMPS, TOOLS and ENTRIES before this.

local LONGEST_NAME = 100
local FIELDS = { "tres_per_node", "tres_per_job", "tres_per_task", "tres_per_socket" }
local UNSET = { [65534] = true, [4294967294] = true }

---@param value number|nil
---@return number|nil
local function given(value)
  return not UNSET[value or 65534] and value or nil
end

---@param job table
---@param name string
---@return string|nil
local function variable(job, name)
  return job.environment and job.environment[name]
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

---@param kind string
---@param entry table
---@return boolean
local function is_whole_gpu_of(kind, entry)
  if kind == "" or entry.kinds[kind] then
    return true
  end
  return entry.word ~= nil and not kind:find("%dg%.%d") and ("_" .. kind .. "_"):find("%W" .. entry.word .. "%W") ~= nil
end

--- Whether the job names nodes, or has a step that would ask for its old type again.
---@param job table
---@return boolean
local function is_tied_to_its_gpu(job)
  local script = job.script or ""
  if job.features or job.req_nodes or job.reservation or script:find("srun.*%-%-gres") or script:find("srun.*%-%-gpus") then
    return true
  end
  for _, name in ipairs({ "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET" }) do
    if (variable(job, name) or ""):find(":") and script:find("srun") then
      return true
    end
  end
  return false
end

---@param job table
---@param slice table|nil
---@param partitions table|nil
---@return boolean
local function can_take(job, slice, partitions)
  if not slice then
    return false
  end
  local minutes = given(job.time_limit)
  if slice.partition and partitions then
    local partition = partitions[slice.partition]
    if not partition or (minutes or 0) > partition.max_time then
      return false
    end
    minutes = minutes or given(partition.default_time) or partition.max_time
  end
  return not minutes or 60 * minutes >= slice.bound_s
end

local draw = os.time() % 2147483646 + 1

--- Park and Miller's generator, so that the site's own math.random is left alone.
---@return boolean
local function is_drawn_for_trial()
  draw = draw * 48271 % 2147483647
  return draw % TRIAL_ONE_IN == 0
end

---@param job table
---@param request table
---@param slice table
local function rewrite(job, request, slice)
  local items = {}
  for item in job[request.field]:gmatch("[^,]+") do
    table.insert(items, item == request.item and request.prefix .. ":" .. slice.gres .. ":1" or item)
  end
  job.admin_comment = (job.admin_comment and job.admin_comment .. " " or "") .. "migtune=" .. slice.mark
  job[request.field] = table.concat(items, ",")
  if slice.partition then
    job.partition = slice.partition
  end
end

---@param job table
---@param entry table
---@param partitions table|nil
---@return table|nil
local function slice_for(job, entry, partitions)
  local opts_in = (job.comment or ""):find("migtune=apply", 1, true)
  if not (entry.mode == "apply" or (entry.mode == "opt-in" and opts_in)) or is_tied_to_its_gpu(job) then
    return nil
  end
  if not job.array_inx and can_take(job, entry.trial, partitions) and is_drawn_for_trial() then
    return entry.trial
  end
  return can_take(job, entry.slice, partitions) and entry.slice or nil
end

---@param job table
---@param partitions table|nil
local function submit(job, partitions)
  if os.time() > EXPIRES_AT or (job.comment or ""):find("migtune=off", 1, true) then
    return
  end
  local entry, requests = ENTRIES[workload_of(job) or ""], gpu_requests(job)
  local request = #requests == 1 and requests[1]
  if not (entry and request and is_one_in_all(job, request) and is_whole_gpu_of(request.kind, entry)) then
    return
  end
  local slice = slice_for(job, entry, partitions)
  if slice then
    rewrite(job, request, slice)
    local why = slice == entry.trial and "this run is a trial of a smaller slice, and may be slower" or entry.message
    slurm.log_user("migtune: %s. It now asks for gpu:%s. To keep a whole GPU, add --comment=migtune=off", why, slice.gres)
  elseif entry.slice then
    slurm.log_user("migtune: %s. To use it, ask for %s", entry.message, entry.slice.flags)
  end
end

return { submit = submit, workload_of = workload_of }
