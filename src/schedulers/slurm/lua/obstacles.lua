-- Finds why Slurm would refuse a job on a slice, never start it there, or end it at its time limit.
-- `policy.rs` puts JOB and DURATION before this.

local given = JOB.given

---@param job table
---@param name string|nil
---@return boolean
local function is_submitted_to(job, name)
  return name ~= nil and ("," .. (JOB.partitions_of(job) or name) .. ","):find("," .. name .. ",", 1, true) ~= nil
end

---@param names table
---@param name string|nil
---@return boolean
local function admits(names, name)
  name = (name or ""):lower()
  return (next(names.allowed) == nil or names.allowed[name] == true) and not names.denied[name]
end

--- Slurm checks only the request that it ends up with. So a first request that Slurm might have refused is not replaced,
--- since a renewal could later give it back with root's rights. `partitions` has those that the job's owner may use.
---@param job table
---@param route table
---@param partitions table|nil
---@return boolean
local function has_unchecked_request(job, route, partitions)
  for name in (job.partition or ""):gmatch("[^,]+") do
    if partitions and not partitions[name] then
      return true
    end
  end
  return route.qos ~= nil and job.qos ~= nil and job.qos ~= job.default_qos and job.qos ~= route.qos
end

--- The move was judged from one partition, and the new one must take the job's account and QOS.
---@param job table
---@param route table
---@param partitions table|nil
---@return string|nil
local function why_kept_out(job, route, partitions)
  if route.partition and job.partition == route.partition then
    return nil
  end
  if route.from and not is_submitted_to(job, route.from) and not is_submitted_to(job, route.partition) then
    return "it is not submitted to the partition " .. route.from .. ", as its workload's jobs were"
  end
  if has_unchecked_request(job, route, partitions) then
    return "it names a partition or a QOS that migtune may not replace"
  end
  if not route.qos and not admits(route.qos_names, job.qos or job.default_qos) then
    return "the slice's partition does not take its QOS"
  end
  local is_hidden = route.partition and partitions and not partitions[route.partition]
  if is_hidden or route.is_for_groups or not admits(route.accounts, job.account or job.default_account) then
    return "the slice's partition is not open to it"
  end
  return nil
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
---@return string|nil
local function why_out_of_time(job, slice, partitions)
  local minutes, most = given(job.time_limit), slice.route.minutes
  local partition = partitions and partitions[slice.route.partition or ""]
  if partition then
    most = math.min(most or partition.max_time, partition.max_time)
    minutes = minutes or given(partition.default_time) or most
  end
  if minutes and most and minutes > most then
    return "the slice's partition allows only " .. DURATION.show(60 * most)
  end
  -- Backfill may shorten a job's limit to its --time-min.
  local least = given(job.time_min) ~= 0 and given(job.time_min) or minutes
  if least and 60 * least < slice.bound_s then
    local limit, bound = DURATION.show(60 * least), DURATION.show(slice.bound_s)
    return "it could take " .. bound .. " there, and its time limit would be " .. limit
  end
  return nil
end

--- Returns the words that follow "because", or nil if nothing is known against the slice.
---@param job table
---@param slice table
---@param partitions table|nil
---@return string|nil
local function first_obstacle(job, slice, partitions)
  local route = slice.route
  if route.doubt then
    return route.doubt
  end
  if JOB.chooses_its_nodes(job) then
    return "it names or excludes nodes, has a reservation, or wants a whole node"
  end
  if not has_its_features(job, route) then
    return "the slice's nodes may not meet its constraint"
  end
  if not fits_the_node(job, route) then
    return "it asks for more CPUs or memory than a job can have with that slice"
  end
  return why_kept_out(job, route, partitions) or why_out_of_time(job, slice, partitions)
end

return { first = first_obstacle }
