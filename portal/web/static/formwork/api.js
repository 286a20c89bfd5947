// The API's page.
const operations = document.getElementById("operations");
SwaggerUIBundle({
  domNode: operations,
  url: operations.dataset.description,
  deepLinking: true,
  defaultModelsExpandDepth: -1,
  // Otherwise it sends the description's address to a validator on the internet.
  validatorUrl: null,
});
