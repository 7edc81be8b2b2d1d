import "./gallery.js";
import "./adding.js";
import "./folder.js";
import "./tools.js";
import "./timeline.js";
import { connectCommands } from "./commands.js";
import { keepInStep } from "./library.js";
import { followAddress } from "./viewer.js";

connectCommands();
await keepInStep();
followAddress();
