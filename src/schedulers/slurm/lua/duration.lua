-- Reads and writes durations, in the forms that migtune's flags take.

local UNITS = {}
for seconds, names in pairs({
  [1] = "s sec secs second seconds",
  [60] = "m min mins minute minutes",
  [3600] = "h hr hrs hour hours",
  [86400] = "d day days",
}) do
  for name in names:gmatch("%a+") do
    UNITS[name] = seconds
  end
end
local LONGEST = 1e9

--- Reads `1h30m` or `1.5h`.
---@param text string
---@return number|nil
local function from_units(text)
  local total = 0
  local rest = text:gsub("(%d+%.?%d*)%s*(%a+)%s*", function(amount, unit)
    if not UNITS[unit] then
      return nil
    end
    total = total + tonumber(amount) * UNITS[unit]
    return ""
  end)
  return rest == "" and total or nil
end

--- Reads `[days-]hours:minutes:seconds` or `days-hours:minutes`.
---@param text string
---@return number|nil
local function from_clock(text)
  local days, time = text:match("^(%d+)%-(.*)$")
  if days and time:find("^%d+:%d+$") then
    time = time .. ":00"
  end
  local hours, minutes, seconds = (time or text):match("^(%d+):([0-5]?%d):([0-5]?%d)$")
  if not hours then
    return nil
  end
  return ((tonumber(days or 0) * 24 + tonumber(hours)) * 60 + tonumber(minutes)) * 60 + tonumber(seconds)
end

--- Returns whole seconds, or nil for text that is no duration of at least a second. A bare number is in seconds.
---@param text string
---@return number|nil
local function read(text)
  if #text > 40 then
    return nil
  end
  text = text:lower():match("^%s*(.-)%s*$")
  local seconds = tonumber(text:match("^%d+%.?%d*$") or "") or from_clock(text) or from_units(text)
  if not seconds or seconds < 1 or seconds > LONGEST then
    return nil
  end
  return math.floor(seconds)
end

--- Writes `45s`, `12m` or `2h10m`.
---@param seconds number
---@return string
local function show(seconds)
  if seconds < 120 then
    return string.format("%ds", math.floor(seconds))
  end
  local minutes = math.floor(seconds / 60 + 0.5)
  if minutes < 60 then
    return string.format("%dm", minutes)
  end
  local hours = string.format("%dh", math.floor(minutes / 60))
  return minutes % 60 == 0 and hours or string.format("%s%dm", hours, minutes % 60)
end

return { read = read, show = show }
