-- Reads a job at submission, and passes migtune's advice on or applies it. It calls no server.
-- `policy.rs` puts EXPIRES_AT, TRIAL_ONE_IN, DEFAULT_PARTITION, STAMPS, TOOLS, ROUTES and ENTRIES before this.

local LONGEST_NAME = 100
local FIELDS = { "tres_per_node", "tres_per_job", "tres_per_task", "tres_per_socket" }
local EXCLUSIVE = 0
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

--- Whether the job names nodes or wants a whole one, or has a step that would ask for its old type again.
--- Only sbatch sends a script and an environment, so a typed request from salloc or srun may have such a step.
---@param job table
---@param request table
---@return boolean
local function is_tied_to_its_gpu(job, request)
  local script = job.script or ""
  if job.req_nodes or job.exc_nodes or job.reservation or job.shared == EXCLUSIVE then
    return true
  end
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
  return not job.script and request.kind ~= ""
end

---@param job table
---@param name string|nil
---@return boolean
local function is_submitted_to(job, name)
  return name ~= nil and ("," .. (job.partition or DEFAULT_PARTITION or name) .. ","):find("," .. name .. ",", 1, true) ~= nil
end

---@param names table
---@param name string|nil
---@return boolean
local function admits(names, name)
  name = (name or ""):lower()
  return (next(names.allowed) == nil or names.allowed[name] == true) and not names.denied[name]
end

--- The move was judged from one partition, and the new one must take the job's account and QOS.
---@param job table
---@param route table
---@return boolean
local function may_enter(job, route)
  if job.partition and is_submitted_to(job, route.partition) and not job.partition:find(",") then
    return true
  end
  local is_from_there = not route.from or is_submitted_to(job, route.from) or is_submitted_to(job, route.partition)
  local has_qos = route.qos ~= nil or admits(route.qos_names, job.qos or job.default_qos)
  return is_from_there and has_qos and admits(route.accounts, job.account or job.default_account) and not route.is_for_groups
end

---@param job table
---@param route table
---@return boolean
local function has_its_features(job, route)
  for feature in (job.features or ""):gmatch("[^&,]+") do
    if not route.has[feature:lower()] then
      return false
    end
  end
  return true
end

---@param text string|nil
---@return number
local function per_gpu(text)
  return tonumber((text or ""):match("(%d+)$")) or 0
end

---@param job table
---@param route table
---@return boolean
local function fits_the_node(job, route)
  local of_tasks = (given(job.cpus_per_task) or 1) * (given(job.num_tasks) or given(job.ntasks_per_node) or 1)
  local cpus = math.max(of_tasks, given(job.min_cpus) or 1, per_gpu(job.cpus_per_tres))
  local mib = math.max(job.min_mem_per_node or 0, cpus * (job.min_mem_per_cpu or 0), per_gpu(job.mem_per_tres))
  cpus = math.max(cpus, route.mib_per_cpu and mib / route.mib_per_cpu or 0)
  return cpus <= (route.cpus or cpus) and mib <= (route.mib or mib)
end

---@param job table
---@param slice table
---@param partitions table|nil
---@return boolean
local function has_time(job, slice, partitions)
  local minutes, route = given(job.time_limit), slice.route
  if route.partition and partitions then
    local partition = partitions[route.partition]
    if not partition or (minutes or 0) > partition.max_time then
      return false
    end
    minutes = minutes or given(partition.default_time) or partition.max_time
  end
  return not minutes or (60 * minutes >= slice.bound_s and minutes <= (route.minutes or minutes))
end

---@param job table
---@param slice table|nil
---@param partitions table|nil
---@return boolean
local function can_take(job, slice, partitions)
  if not slice then
    return false
  end
  local route = slice.route
  return may_enter(job, route) and has_its_features(job, route) and fits_the_node(job, route) and has_time(job, slice, partitions)
end

local draw = os.time() % 2147483646 + 1

--- Park and Miller's generator, so that the site's own math.random is left alone.
---@return boolean
local function is_drawn_for_trial()
  draw = draw * 48271 % 2147483647
  return draw % TRIAL_ONE_IN == 0
end

--- What the job asked for, in the words of `scontrol update`, so that a renewal can give it back.
---@param job table
---@param request table
---@param route table
---@return string
local function first_request(job, request, route)
  local words = { request.field:gsub("tres_per_", "TresPer") .. "=" .. job[request.field] }
  local function add(key, is_changed, value)
    words[#words + 1] = is_changed and value and key .. "=" .. value or nil
  end
  add("Partition", route.partition, job.partition or DEFAULT_PARTITION)
  add("QOS", route.qos, job.qos or job.default_qos)
  add("Features", route.features, job.features or "")
  return (table.concat(words, ";"):gsub("[%s|]", "_"))
end

---@param job table
---@param request table
---@param slice table
local function rewrite(job, request, slice)
  local items, route = {}, slice.route
  for item in job[request.field]:gmatch("[^,]+") do
    table.insert(items, item == request.item and request.prefix .. ":" .. route.gres .. ":1" or item)
  end
  local mark = "migtune=" .. slice.mark .. " migtune-was=" .. first_request(job, request, route)
  job.admin_comment = (job.admin_comment and job.admin_comment .. " " or "") .. mark
  job[request.field] = table.concat(items, ",")
  if route.partition then
    job.partition = route.partition
  end
  if route.qos then
    job.qos = route.qos
  end
  if route.features then
    job.features = (job.features and job.features .. "&" or "") .. route.features
  end
end

---@param job table
---@param request table
---@param entry table
---@param partitions table|nil
---@return table|nil
local function slice_for(job, request, entry, partitions)
  local opts_in = (job.comment or ""):find("migtune=apply", 1, true)
  if not (entry.mode == "apply" or (entry.mode == "opt-in" and opts_in)) or is_tied_to_its_gpu(job, request) then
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
  local slice = slice_for(job, request, entry, partitions)
  if slice then
    rewrite(job, request, slice)
    local why = slice == entry.trial and "this run is a trial of a smaller slice, and may be slower" or entry.message
    slurm.log_user("migtune: %s. It now asks for gpu:%s. To keep a whole GPU, add --comment=migtune=off", why, slice.route.gres)
  elseif entry.slice then
    slurm.log_user("migtune: %s. To use it, ask for %s", entry.message, entry.slice.route.flags)
  end
end

return { submit = submit, workload_of = workload_of }
